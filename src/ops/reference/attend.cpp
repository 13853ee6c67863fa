#include <ATen/ops/scaled_dot_product_attention.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value attend(Value query, Value key, Value value, int heads) {
  const auto by_head = [&](Value x) {
    return tensor_of(x).unflatten(-1, {heads, -1}).transpose(1, 2).contiguous();
  };
  const at::Tensor y =
      at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value));
  return value_of(y.transpose(1, 2).flatten(2), query);
}

}  // namespace lockstep::reference
