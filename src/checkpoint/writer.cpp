#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <string>

#include "checkpoint/checkpoint.h"
#include "checkpoint/pickle.h"
#include "checkpoint/zip_archive.h"
#include "io/bytes.h"
#include "lockstep/error.h"

namespace lockstep::checkpoint {
namespace {

using pickle::Op;

// In the order of HostTensor's alternatives.
constexpr std::array<std::string_view, 3> kStorageTypes = {"FloatStorage", "DoubleStorage",
                                                           "LongStorage"};

// More than a tensor's share of the pickle and of the zip headers.
constexpr uint64_t kOverheadPerTensor = 4096;

/// Writes the pickle of one dict, and the records that it refers to.
class CheckpointWriter {
 public:
  explicit CheckpointWriter(std::filesystem::path path) : path_(std::move(path)) {
    op(Op::kProtocol);
    io::append_bytes<uint8_t>(pickle_, 2);
    op(Op::kEmptyDict);
  }

  void add_tensors(const TensorDict& tensors) {
    for (const HostTensor& tensor : tensors) {
      string(tensor.name);
      rebuild_call(tensor);
      op(Op::kSetItem);
    }
  }

  void add_dict(std::string_view key, const TensorDict& tensors) {
    string(key);
    op(Op::kEmptyDict);
    add_tensors(tensors);
    op(Op::kSetItem);
  }

  void commit() {
    op(Op::kStop);
    ZipWriter zip(path_);
    zip.add("data.pkl", pickle_);
    zip.add("byteorder", "little");
    for (size_t i = 0; i < storages_.size(); ++i) {
      zip.add("data/" + std::to_string(i), storages_[i]);
    }
    zip.add("version", "3\n");
    zip.commit();
  }

 private:
  void op(Op code) { io::append_bytes(pickle_, code); }

  void integer(int64_t value) {
    op(Op::kInt32);
    io::append_bytes(pickle_, static_cast<int32_t>(value));
  }

  void string(std::string_view text) {
    op(Op::kString);
    io::append_bytes(pickle_, static_cast<uint32_t>(text.size()));
    pickle_ += text;
  }

  void global(std::string_view module, std::string_view name) {
    op(Op::kGlobal);
    pickle_.append(module).append("\n").append(name).append("\n");
  }

  void tuple(const Shape& values) {
    op(Op::kMark);
    for (const int64_t value : values) {
      integer(value);
    }
    op(Op::kTuple);
  }

  /// Refuses what could not be read back.
  void check(const HostTensor& tensor, int64_t count) {
    if (count != std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1},
                                 std::multiplies<>())) {
      throw Error("cannot write " + path_.string() + ": the values of '" + tensor.name +
                  "' do not fill its shape");
    }
    file_bytes_ += io::bytes_of(tensor).size() + kOverheadPerTensor;
    if (file_bytes_ > kMaxCheckpointBytes || io::bytes_of(tensor).size() > kMaxTensorBytes ||
        storages_.size() + 2 >= kMaxCheckpointEntries || tensor.shape.size() > kMaxTensorRank ||
        tensor.name.size() > kMaxTensorNameBytes) {
      throw Error("cannot write " + path_.string() + ": '" + tensor.name +
                  "' passes the limits of a checkpoint");
    }
  }

  /// _rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks)
  void rebuild_call(const HostTensor& tensor) {
    const int64_t count =
        std::visit([](const auto& values) { return std::ssize(values); }, tensor.values);
    check(tensor, count);
    Shape strides(tensor.shape.size(), 1);
    for (size_t axis = strides.size(); axis > 1; --axis) {
      strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(tensor.shape[axis - 1], 1);
    }
    global("torch._utils", "_rebuild_tensor_v2");
    op(Op::kMark);
    storage_id(tensor, count);
    integer(0);
    tuple(tensor.shape);
    tuple(strides);
    op(Op::kFalse);
    global("collections", "OrderedDict");
    op(Op::kEmptyTuple);
    op(Op::kReduce);
    op(Op::kTuple);
    op(Op::kReduce);
  }

  void storage_id(const HostTensor& tensor, int64_t count) {
    op(Op::kMark);
    string("storage");
    global("torch", kStorageTypes.at(tensor.values.index()));
    string(std::to_string(storages_.size()));
    string("cpu");
    integer(count);
    op(Op::kTuple);
    op(Op::kPersistentId);
    storages_.push_back(io::bytes_of(tensor));
  }

  std::filesystem::path path_;
  std::string pickle_;
  std::vector<std::string_view> storages_;
  uint64_t file_bytes_ = 0;
};

}  // namespace

void write_tensors(const std::filesystem::path& path, const TensorDict& tensors) {
  CheckpointWriter writer(path);
  writer.add_tensors(tensors);
  writer.commit();
}

void write_weights(const std::filesystem::path& path, const Weights& weights) {
  CheckpointWriter writer(path);
  writer.add_dict("model", weights.model);
  writer.add_dict("head", weights.head);
  writer.commit();
}

}  // namespace lockstep::checkpoint
