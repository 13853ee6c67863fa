#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <numbers>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value rotate(Value x, const Param& bias, Value turn, Value delta) {
  const at::Tensor theta =  // (lines, length, heads, width/4)
      (std::numbers::pi * tensor_of(turn).unsqueeze(2) * tensor_of(delta).unsqueeze(3)).cumsum(1);
  const auto halves =
      (tensor_of(x).unsqueeze(2) + tensor_of(bias, x).view({delta.width, x.width})).chunk(2, -1);
  const auto pair = halves[0].unflatten(-1, {-1, 2}).unbind(-1);
  const at::Tensor cos = theta.cos();
  const at::Tensor sin = theta.sin();
  const at::Tensor turned =
      at::stack({pair[0] * cos - pair[1] * sin, pair[0] * sin + pair[1] * cos}, -1).flatten(3);
  return value_of(at::cat({turned, halves[1]}, -1).flatten(2), x);
}

}  // namespace lockstep::reference
