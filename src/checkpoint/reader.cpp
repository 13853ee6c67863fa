#include <algorithm>
#include <cstring>
#include <set>
#include <string>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "checkpoint/pickle.h"
#include "checkpoint/zip_archive.h"
#include "io/atomic_file.h"
#include "lockstep/error.h"

namespace lockstep::checkpoint {
namespace {

using pickle::Kind;
using pickle::Node;

// Views may share or repeat storage, but a small file must not unfold into gigabytes.
constexpr uint64_t kMaxExpansion = 8;
constexpr uint64_t kExpansionAllowance = uint64_t{16} << 20;

/// Where a tensor's elements lie in its storage, counted in elements.
struct View {
  std::string_view storage;
  int64_t offset;
  Shape shape;
  Shape strides;
};

/// The product of the shape, or more than `limit` if it is.
uint64_t count_elements(const Shape& shape, uint64_t limit) {
  uint64_t count = 1;
  for (const int64_t size : shape) {
    count = std::min(count * static_cast<uint64_t>(size), limit + 1);
  }
  return count;
}

bool fits_storage(const View& view, size_t element_bytes) {
  const uint64_t available = view.storage.size() / element_bytes;
  auto last = static_cast<uint64_t>(view.offset);
  for (size_t axis = 0; axis < view.shape.size() && last < available; ++axis) {
    last += static_cast<uint64_t>(view.shape[axis] - 1) * static_cast<uint64_t>(view.strides[axis]);
  }
  return last < available;
}

/// Copies a view that fits its storage into `count` row-major elements.
void gather(const View& view, size_t element_bytes, size_t count, void* destination) {
  size_t outer_axes = view.shape.size();
  int64_t run = 1;  // the trailing axes that are contiguous go in one copy
  while (outer_axes > 0 &&
         (view.strides[outer_axes - 1] == run || view.shape[outer_axes - 1] == 1)) {
    run *= view.shape[--outer_axes];
  }
  const size_t run_bytes = static_cast<size_t>(run) * element_bytes;
  for (size_t row = 0; row * run_bytes < count * element_bytes; ++row) {
    int64_t position = view.offset;
    auto index = static_cast<int64_t>(row);
    for (size_t axis = outer_axes; axis > 0; --axis) {
      position += index % view.shape[axis - 1] * view.strides[axis - 1];
      index /= view.shape[axis - 1];
    }
    std::memcpy(static_cast<char*>(destination) + row * run_bytes,
                view.storage.data() + static_cast<size_t>(position) * element_bytes, run_bytes);
  }
}

class CheckpointReader {
 public:
  explicit CheckpointReader(std::string_view bytes)
      : records_(read_zip(bytes)),
        bytes_left_(
            std::min(kMaxCheckpointBytes, kMaxExpansion * bytes.size() + kExpansionAllowance)) {}

  TensorDict read() {
    if (records_.contains("byteorder") && record("byteorder") != "little") {
      throw Error("it was written on a big-endian machine");
    }
    document_ = pickle::parse(record("data.pkl"));
    const Node& root = document_.nodes[document_.root];
    if (root.kind != Kind::kDict) {
      throw Error("it does not hold a dict of tensors");
    }
    read_dict(root, "", 1);
    return std::move(tensors_);
  }

 private:
  std::string_view record(const std::string& name) const {
    const auto found = records_.find(name);
    if (found == records_.end()) {
      throw Error("it has no record " + name);
    }
    return found->second;
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw Error("its entry '" + name_ + "' " + problem);
  }

  const Node& item(const Node& parent, size_t index, Kind kind) const {
    if (index >= parent.items.size() || document_.nodes[parent.items[index]].kind != kind) {
      refuse("is not a well-formed tensor");
    }
    return document_.nodes[parent.items[index]];
  }

  /// A size, stride or offset. The bound keeps the product of any two within 64 bits.
  int64_t extent(const Node& parent, size_t index) const {
    const int64_t value = item(parent, index, Kind::kInteger).integer;
    if (static_cast<uint64_t>(value) > kMaxTensorBytes / 2) {
      refuse("has a size, stride or offset that is negative or past the limit");
    }
    return value;
  }

  Shape extents(const Node& tuple) const {
    if (tuple.items.size() > kMaxTensorRank) {
      refuse("passes the limit of " + std::to_string(kMaxTensorRank) + " dimensions");
    }
    Shape values;
    for (size_t i = 0; i < tuple.items.size(); ++i) {
      values.push_back(extent(tuple, i));
    }
    return values;
  }

  // NOLINTNEXTLINE(misc-no-recursion): bounded by kMaxCheckpointDepth
  void read_dict(const Node& dict, const std::string& prefix, size_t depth) {
    if (depth > kMaxCheckpointDepth) {
      throw Error("its nesting passes the limit of " + std::to_string(kMaxCheckpointDepth));
    }
    for (size_t i = 0; i < dict.items.size(); i += 2) {
      const Node& key = document_.nodes[dict.items[i]];
      const Node& value = document_.nodes[dict.items[i + 1]];
      if (key.kind != Kind::kString || prefix.size() + key.text.size() > kMaxTensorNameBytes) {
        throw Error("it has a key that is not a string of at most " +
                    std::to_string(kMaxTensorNameBytes) + " bytes");
      }
      name_ = prefix + std::string(key.text);
      if (!names_.insert(name_).second) {
        refuse("occurs twice");
      }
      if (names_.size() > kMaxCheckpointEntries) {
        throw Error("it passes the limit of " + std::to_string(kMaxCheckpointEntries) + " entries");
      }
      if (value.kind == Kind::kDict) {
        read_dict(value, name_ + "/", depth + 1);
      } else {
        read_tensor(tensor_arguments(value));
      }
    }
  }

  /// The arguments of `_rebuild_tensor_v2`, which a Parameter wraps in one more call.
  const Node& tensor_arguments(const Node& value) const {
    if (value.kind != Kind::kCall) {
      refuse("is neither a dict nor a tensor");
    }
    const bool parameter = item(value, 0, Kind::kGlobal).text == "_rebuild_parameter";
    const Node& call = parameter ? item(item(value, 1, Kind::kTuple), 0, Kind::kCall) : value;
    const Node& function = item(call, 0, Kind::kGlobal);
    if (function.module != "torch._utils" || function.text != "_rebuild_tensor_v2") {
      refuse("is not a plain tensor: it asks for " + std::string(function.module) + "." +
             std::string(function.text));
    }
    return item(call, 1, Kind::kTuple);
  }

  /// `arguments` is (storage, offset, shape, strides, requires_grad, hooks), and the storage's id
  /// is ("storage", type, record, device, size). A seventh argument would negate or conjugate.
  void read_tensor(const Node& arguments) {
    const Node& id = item(item(arguments, 0, Kind::kPersistentId), 0, Kind::kTuple);
    const View view = {record("data/" + std::string(item(id, 2, Kind::kString).text)),
                       extent(arguments, 1), extents(item(arguments, 2, Kind::kTuple)),
                       extents(item(arguments, 3, Kind::kTuple))};
    if (arguments.items.size() != 6 || view.shape.size() != view.strides.size()) {
      refuse("is not a plain tensor");
    }
    const std::string_view type = item(id, 1, Kind::kGlobal).text;
    if (type == "FloatStorage") {
      add_tensor<float>(view);
    } else if (type == "DoubleStorage") {
      add_tensor<double>(view);
    } else if (type == "LongStorage") {
      add_tensor<int64_t>(view);
    } else {
      refuse("is a " + std::string(type) + "; only float32, float64 and int64 are read");
    }
  }

  template <typename Element>
  void add_tensor(const View& view) {
    const uint64_t count = count_elements(view.shape, bytes_left_);
    if (count * sizeof(Element) > bytes_left_) {
      refuse("passes the limit on the size of a file's tensors");
    }
    if (count > 0 && !fits_storage(view, sizeof(Element))) {
      refuse("reaches outside its storage");
    }
    bytes_left_ -= count * sizeof(Element);
    std::vector<Element> values(count);
    if (count > 0) {
      gather(view, sizeof(Element), count, values.data());
    }
    tensors_.push_back({name_, view.shape, std::move(values)});
  }

  ZipRecords records_;
  uint64_t bytes_left_;
  pickle::Document document_;
  std::string name_;  // of the entry being read
  std::set<std::string> names_;
  TensorDict tensors_;
};

}  // namespace

TensorDict parse_tensors(std::string_view bytes, const std::filesystem::path& source) {
  try {
    return CheckpointReader(bytes).read();
  } catch (const Error& error) {
    throw Error("cannot read " + source.string() + ": " + error.what());
  }
}

Weights parse_weights(std::string_view bytes, const std::filesystem::path& source) {
  Weights weights;
  for (HostTensor& tensor : parse_tensors(bytes, source)) {
    const bool of_model = tensor.name.starts_with("model/");
    if (!of_model && !tensor.name.starts_with("head/")) {
      throw Error("cannot read " + source.string() + ": its entry '" + tensor.name +
                  "' is under neither 'model' nor 'head'");
    }
    tensor.name.erase(0, tensor.name.find('/') + 1);
    (of_model ? weights.model : weights.head).push_back(std::move(tensor));
  }
  return weights;
}

TensorDict read_tensors(const std::filesystem::path& path) {
  return parse_tensors(io::read_file(path, kMaxCheckpointBytes), path);
}

Weights read_weights(const std::filesystem::path& path) {
  return parse_weights(io::read_file(path, kMaxCheckpointBytes), path);
}

}  // namespace lockstep::checkpoint
