#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv1d.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value convolve(Value x, const Affine& filter, int left_padding, int dilation) {
  const int64_t right_padding = (filter.weight.shape[2] - 1) * dilation - left_padding;
  const at::Tensor padded = at::constant_pad_nd(tensor_of(x).mT(), {left_padding, right_padding});
  const at::Tensor y = at::conv1d(padded, tensor_of(filter.weight, x), tensor_of(filter.bias, x), 1,
                                  at::IntArrayRef{0}, dilation);
  return value_of(y.mT().contiguous(), x);
}

}  // namespace lockstep::reference
