#pragma once

// For MPS, where LibTorch 2.11 computes softplus as log(1 + exp(x)) and expm1 as exp(x) − 1. Both
// lose most digits of the small steps that state-space models take. These are exact to float32.

#include <ATen/TensorOperators.h>

namespace lockstep::reference {

inline at::Tensor softplus_for_mps(const at::Tensor& narrow) {
  constexpr double kSameAbove = 20;
  const at::Tensor x = narrow.to(at::kFloat);
  return x.clamp_max(kSameAbove).exp().log1p().where(x < kSameAbove, x);
}

inline at::Tensor expm1_for_mps(const at::Tensor& x) {
  constexpr double kSeriesBelow = 0.5;
  constexpr int kTerms = 9;
  // Clamped, or an overflow in the side that is not taken would spoil the gradient.
  const at::Tensor near = x.clamp(-kSeriesBelow, kSeriesBelow);
  at::Tensor series = near / kTerms;
  for (int term = kTerms - 1; term > 0; --term) series = (1 + series) * near / term;
  return series.where(x.abs() < kSeriesBelow, x.exp() - 1);
}

}  // namespace lockstep::reference
