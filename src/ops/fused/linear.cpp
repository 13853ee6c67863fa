#include "ops/fused/linear.h"
#include "ops/reference/operators.h"

namespace lockstep {

kernels::Rows WeightView::transposed(FusedPass& pass) const {
  return pass.packed(param, inputs, outputs, [&](int i, int o) { return position(o, i); });
}

kernels::Rows WeightView::plain(FusedPass& pass) const {
  if (!order && !pass.recorder().tiling().weights_in_panels) return {pass.weight(param), inputs};
  return pass.packed(param, outputs, inputs, [&](int o, int i) { return position(o, i); });
}

void WeightView::sum_gradient(FusedPass& pass, Value rows, const Buffer& d_out,
                              const Buffer& in) const {
  // Vector lanes run along the right operand, so a narrow input goes on the left.
  const bool flipped = !order && inputs < kernels::kLanes && inputs < outputs;
  const int* destination =
      flipped ? pass.destinations(inputs, outputs, [&](int i, int o) { return o * inputs + i; })
      : order ? pass.destinations(outputs, inputs, order)
              : nullptr;
  const Buffer& left = flipped ? in : d_out;
  const Buffer& right = flipped ? d_out : in;
  pass.sum_rows(rows, outputs * inputs, pass.gradient(param), destination, [&](auto partial) {
    return kernels::OuterSum{pass.use(left), pass.use(right), partial, left.width, right.width};
  });
}

Value fused_linear(FusedPass& pass, Value x, const WeightView& weight,
                   const std::optional<Param>& bias) {
  const Value y = pass.create(x, weight.outputs);
  const kernels::Rows transposed = weight.transposed(pass);
  pass.per_row(x, kernels::MatrixProduct{pass.use(x), pass.use(y), transposed, pass.weight(bias),
                                         x.width, y.width});
  pass.on_backward([=, &pass] {
    const Buffer dy = pass.gradient(y);
    weight.sum_gradient(pass, x, dy, pass.buffer(x));
    if (bias) pass.sum_into(*bias, x, dy);
    if (!pass.needs_gradient(x)) return;
    const kernels::Rows plain = weight.plain(pass);
    pass.per_row(x, kernels::MatrixProduct{pass.use(dy), pass.use(pass.new_gradient(x)), plain,
                                           nullptr, y.width, x.width});
  });
  return y;
}

Value linear(Value x, const Affine& map) {
  const Shape& shape = map.weight.shape;
  require(shape.size() == 2 && shape[1] == x.width && bias_fits(map, shape[0]),
          "linear: the weight must be (out, width) and the bias (out)");
  const int outputs = static_cast<int>(shape[0]);
  x.pass->count(x, 1.0 * outputs * x.width);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::linear(x, map);
  return fused_linear(*pass, x, {map.weight, outputs, x.width, {}}, map.bias);
}

}  // namespace lockstep
