#include <array>
#include <map>

#include "io/bytes.h"
#include "io/sha256.h"
#include "lockstep/weights.h"

namespace lockstep {
namespace {

// In the order of HostTensor's alternatives.
constexpr std::array<std::string_view, 3> kTypeNames = {"float32", "float64", "int64"};

/// docs/result-format.md specifies these bytes, so that other tools can compute the same hash.
void hash_dict(io::Sha256& hash, std::string_view prefix, const TensorDict& tensors) {
  std::multimap<std::string_view, const HostTensor*> by_name;
  for (const HostTensor& tensor : tensors) {
    by_name.emplace(tensor.name, &tensor);
  }
  for (const auto& [name, tensor] : by_name) {
    std::string header(prefix);
    header.append(name).push_back('\0');
    header.append(kTypeNames.at(tensor->values.index())).push_back('\0');
    io::append_bytes<int64_t>(header, std::ssize(tensor->shape));
    for (const int64_t size : tensor->shape) {
      io::append_bytes(header, size);
    }
    const std::string_view contents = io::bytes_of(*tensor);
    hash.update(header.data(), header.size());
    hash.update(contents.data(), contents.size());
  }
}

}  // namespace

std::string weights_sha256(const Weights& weights) {
  io::Sha256 hash;
  hash_dict(hash, "head/", weights.head);
  hash_dict(hash, "model/", weights.model);
  return hash.hex_digest();
}

}  // namespace lockstep
