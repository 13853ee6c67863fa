#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "ops/decoder_ops.h"
#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value turn_by_position(Value x, int head_width) {
  const std::string key = "circle " + std::to_string(x.length) + " " + std::to_string(head_width);
  const std::vector<at::Tensor> circle =
      ReferencePass::of(*x.pass)
          .constants()
          .reals(key, [&] { return position_circle(x.length, head_width); })
          .view({x.length, 1, head_width})
          .chunk(2, -1);
  const std::vector<at::Tensor> halves = tensor_of(x).unflatten(-1, {-1, head_width}).chunk(2, -1);
  const at::Tensor turned = at::cat({halves[0] * circle[0] - halves[1] * circle[1],
                                     halves[0] * circle[1] + halves[1] * circle[0]},
                                    -1);
  return value_of(turned.flatten(2), x);
}

Value attend_causally(Value query, Value key, Value value, int heads) {
  const int head_width = query.width / heads;
  // Shared heads are repeated, since not every backend's quick kernels take them as they are.
  const auto by_head = [&](Value x) {
    return tensor_of(x)
        .unflatten(-1, {-1, 1, head_width})
        .expand({-1, -1, -1, query.width / x.width, -1})
        .flatten(2, 3)
        .transpose(1, 2);
  };
  const at::Tensor y = at::scaled_dot_product_attention(by_head(query), by_head(key),
                                                        by_head(value), {}, 0, /*is_causal=*/true);
  return value_of(y.transpose(1, 2).flatten(2), query);
}

}  // namespace lockstep::reference
