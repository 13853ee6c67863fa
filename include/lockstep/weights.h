#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace lockstep {

using Shape = std::vector<int64_t>;

/// A named, contiguous, row-major tensor in host memory.
struct HostTensor {
  std::string name;
  Shape shape;
  std::variant<std::vector<float>, std::vector<double>, std::vector<int64_t>> values;
};

/// Tensors in the order of their file or model.
using TensorDict = std::vector<HostTensor>;

/// What `weights.pt` holds.
struct Weights {
  TensorDict model;
  TensorDict head;
};

/// SHA-256, in hex, over names, types, shapes and contents. The order of tensors does not matter.
std::string weights_sha256(const Weights& weights);

}  // namespace lockstep
