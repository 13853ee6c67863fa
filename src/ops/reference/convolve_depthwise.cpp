#include <ATen/TensorOperators.h>
#include <ATen/ops/fft_irfft.h>
#include <ATen/ops/fft_rfft.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

at::Tensor causal_filter(const at::Tensor& x, const at::Tensor& kernel) {
  constexpr int64_t kMostDirectTaps = 16;
  const int64_t length = x.size(1);
  const int64_t taps = kernel.size(0);
  if (taps > kMostDirectTaps) {
    const auto spectrum = [&](const at::Tensor& signal, int64_t dimension) {
      return at::fft_rfft(signal.to(kernel.dtype()), length + taps, dimension);
    };
    return at::fft_irfft(spectrum(x, 1) * spectrum(kernel, 0), length + taps, 1)
        .narrow(1, 0, length);
  }
  const std::vector<at::Tensor> weights = kernel.unbind(0);
  at::Tensor y = x * weights[0];
  for (int64_t s = 1; s < taps; ++s) y = y + shifted(x, -s) * weights[s];
  return y;
}

Value convolve_depthwise(Value x, const Affine& filter) {
  const at::Tensor by_lag = tensor_of(filter.weight, x).squeeze(1).flip(1).t().contiguous();
  const at::Tensor y = causal_filter(tensor_of(x), by_lag);
  return value_of(filter.bias ? y + tensor_of(filter.bias, x) : y, x);
}

}  // namespace lockstep::reference
