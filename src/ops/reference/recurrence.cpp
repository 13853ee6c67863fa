#include <ATen/ops/cat.h>
#include <ATen/ops/gru.h>
#include <ATen/ops/lstm.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {
namespace {

/// Views of one buffer, in the order that lets cuDNN use them where they are.
std::vector<at::Tensor> recurrent_weights(const Affine& input, const Affine& hidden, Value x) {
  std::vector<at::Tensor> weights{tensor_of(input.weight, x), tensor_of(hidden.weight, x),
                                  tensor_of(input.bias, x), tensor_of(hidden.bias, x)};
  std::vector<at::Tensor> flat;
  std::vector<int64_t> sizes;
  for (const at::Tensor& weight : weights) {
    flat.push_back(weight.flatten());
    sizes.push_back(weight.numel());
  }
  flat = at::cat(flat).split_with_sizes(sizes);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = flat[i].view(weights[i].sizes());
  return weights;
}

}  // namespace

Value lstm(Value x, const Affine& input, const Affine& hidden) {
  // LibTorch chooses oneDNN by the input's type. Were autocast to narrow it only afterwards, a
  // processor without that type would fail.
  at::Tensor in = tensor_of(x);
  if (in.is_cpu()) in = in.to(ReferencePass::of(*x.pass).product_type());
  const at::Tensor zeros = in.new_zeros({1, x.lines, x.width});
  return value_of(std::get<0>(at::lstm(in, {zeros, zeros}, recurrent_weights(input, hidden, x),
                                       true, 1, 0.0, true, false, true)),
                  x);
}

Value gru(Value x, const Affine& input, const Affine& hidden) {
  const at::Tensor zeros = tensor_of(x).new_zeros({1, x.lines, x.width});
  return value_of(std::get<0>(at::gru(tensor_of(x), zeros, recurrent_weights(input, hidden, x),
                                      true, 1, 0.0, true, false, true)),
                  x);
}

}  // namespace lockstep::reference
