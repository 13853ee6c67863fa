#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value selective_scan(Value u, Value delta, Value b, Value c, const Param& log_rate,
                     const Param& skip) {
  // Per position: steps and drives are (lines, 1, width), into and out_of (lines, state, 1).
  const auto steps = tensor_of(delta).unsqueeze(2).unbind(1);
  const auto drives = (tensor_of(delta) * tensor_of(u)).unsqueeze(2).unbind(1);
  const auto into = tensor_of(b).unsqueeze(3).unbind(1);
  const auto out_of = tensor_of(c).unsqueeze(3).unbind(1);
  const at::Tensor rate = -tensor_of(log_rate, u).exp().t().contiguous();
  at::Tensor h;
  std::vector<at::Tensor> y;
  for (int t = 0; t < u.length; ++t) {
    h = t == 0 ? drives[t] * into[t] : (steps[t] * rate).exp() * h + drives[t] * into[t];
    y.push_back((h * out_of[t]).sum(1));
  }
  return value_of(at::stack(y, 1) + tensor_of(skip, u) * tensor_of(u), u);
}

}  // namespace lockstep::reference
