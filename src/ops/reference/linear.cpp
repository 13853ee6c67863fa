#include <ATen/ops/linear.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value linear(Value x, const Affine& map) {
  return value_of(at::linear(tensor_of(x), tensor_of(map.weight, x), tensor_of(map.bias, x)), x);
}

}  // namespace lockstep::reference
