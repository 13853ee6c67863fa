#pragma once

#include "ops/fused/pass.h"

namespace lockstep {

/// A causal convolution of each feature with its column of `kernel`, which is (taps, width).
struct Filter {
  kernels::Rows kernel;
  int taps;
  std::optional<Param> bias;

  Value forward(FusedPass& pass, Value x) const;
  /// Sums the kernel's gradient into `d_kernel`, as `FusedPass::sum_rows` does.
  void backward(FusedPass& pass, Value x, Value y, float* d_kernel, kernels::Order order) const;
};

}  // namespace lockstep
