#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

at::Tensor shifted(const at::Tensor& x, int64_t offset) {
  const int64_t reach = std::clamp(offset, -x.size(1), x.size(1));
  const int64_t ahead = std::max<int64_t>(reach, 0);
  return at::constant_pad_nd(x, {0, 0, ahead - reach, ahead}).narrow(1, ahead, x.size(1));
}

std::vector<Value> split(Value x, const std::vector<int>& widths) {
  std::vector<Value> parts;
  for (const at::Tensor& part :
       tensor_of(x).split_with_sizes(Shape(widths.begin(), widths.end()), -1)) {
    parts.push_back(value_of(part, x));
  }
  return parts;
}

Value broadcast(const Param& param, Value like) {
  return value_of(tensor_of(param, like).flatten().expand({like.lines, like.length, -1}), like);
}

Value as_value(const Param& param, Pass& pass) {
  ReferencePass& reference = ReferencePass::of(pass);
  return reference.wrap(reference.tensor(param));
}

Value shift(Value x, int offset) {
  return value_of(shifted(tensor_of(x), offset), x);
}

}  // namespace lockstep::reference
