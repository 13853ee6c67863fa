#include <ATen/TensorOperators.h>
#include <ATen/ops/layer_norm.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value normalize(Value x, const Affine& norm) {
  constexpr double kNormEpsilon = 1e-5;
  const at::Tensor weight = tensor_of(norm.weight, x);
  const at::Tensor in = tensor_of(x).to(weight.dtype());
  if (norm.bias) {
    return value_of(at::layer_norm(in, {x.width}, weight, tensor_of(norm.bias, x), kNormEpsilon),
                    x);
  }
  return value_of(in * ((in * in).mean(-1, true) + kNormEpsilon).rsqrt() * weight, x);
}

}  // namespace lockstep::reference
