#pragma once

// Arithmetic on whole flat gradients.

#include <ATen/core/Tensor.h>

#include <vector>

#include "device/device.h"

namespace lockstep::engine {

/// out = left + right; or without `right`, left·factor. The lengths are multiples of `kSliceUnit`.
struct Sum {
  at::Tensor out, left, right = {};
  float factor = 1;
};

inline float mean_factor(int count) {
  return static_cast<float>(1.0 / count);
}

/// Does them in turn: in our kernels, tile by tile, or without a runner in LibTorch's operators.
Device::Work plan_sums(std::vector<Sum> sums, kernels::Runner* runner);

}  // namespace lockstep::engine
