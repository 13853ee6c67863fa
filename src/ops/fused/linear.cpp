#include "ops/fused/linear.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

using kernels::ceil_div;
using kernels::Kernel;

/// The largest tiles that still give every multiprocessor several.
Kernel product_kernel(int rows, int columns, int teams, bool snaps) {
  using enum Kernel;
  using Choice = std::pair<Kernel, int>;
  for (const auto& [kernel, fewest] :
       {snaps ? Choice(kLargeRuns, teams * 3 / 4) : Choice(kLargeProduct, 2 * teams),
        snaps ? Choice(kMediumRuns, teams / 2) : Choice(kMediumProduct, teams)}) {
    const kernels::ProductShape shape = kernels::product_shape(kernel);
    const int tiles = ceil_div(rows, shape.rows) * ceil_div(columns, shape.columns);
    if (2 * columns > shape.columns && tiles >= fewest) return kernel;
  }
  return snaps ? kSmallRuns : kSmallProduct;
}

}  // namespace

void multiply(FusedPass& pass, kernels::RowSpace rows, const Buffer& in, kernels::Rows weight,
              const float* bias, const Buffer& out) {
  kernels::Placement placement{.space = rows};
  int part_columns = out.width;
  const bool snaps = pass.snaps(std::min(in.width, out.width));
  if (pass.wide()) {
    placement.kernel = product_kernel(rows.rows(), out.width, pass.tiling().teams, snaps);
    placement.granule = kernels::product_shape(placement.kernel).rows;
    part_columns = kernels::product_shape(placement.kernel).columns;
    placement.parts = ceil_div(out.width, part_columns);
  }
  pass.emit(placement, kernels::MatrixProduct{.in = pass.use(in),
                                              .out = pass.use(out),
                                              .weight = weight,
                                              .bias = bias,
                                              .depth = in.width,
                                              .columns = out.width,
                                              .part_columns = part_columns,
                                              .snaps = snaps});
}

kernels::Rows WeightView::transposed(FusedPass& pass) const {
  return pass.packed(param, inputs, outputs, [&](int i, int o) { return position(o, i); });
}

kernels::Rows WeightView::plain(FusedPass& pass) const {
  if (!order && !pass.weights_in_panels() && !snaps(pass)) return {pass.weight(param), inputs};
  return pass.packed(param, outputs, inputs, [&](int o, int i) { return position(o, i); });
}

Value fused_linear(FusedPass& pass, Value x, const WeightView& weight,
                   const std::optional<Param>& bias) {
  const Value y = pass.create(x, weight.outputs);
  multiply(pass, FusedPass::space(x), pass.buffer(x), weight.transposed(pass), pass.weight(bias),
           pass.buffer(y));
  pass.on_backward([=, &pass] {
    const Buffer dy = pass.gradient(y);
    weight.sum_gradient(pass, x, dy, pass.buffer(x));
    if (bias) pass.sum_into(*bias, x, dy);
    if (!pass.needs_gradient(x)) return;
    multiply(pass, FusedPass::space(x), dy, weight.plain(pass), nullptr, pass.new_gradient(x));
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
