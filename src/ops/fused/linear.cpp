#include "ops/fused/linear.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

using kernels::ceil_div;
using kernels::Kernel;

/// The largest tiles that still give every multiprocessor several.
Kernel product_kernel(int rows, int columns, int teams, bool snaps) {
  using enum Kernel;
  for (const auto& [kernel, fewest] : {std::pair(snaps ? kLargeRuns : kLargeProduct, 2 * teams),
                                       {snaps ? kMediumRuns : kMediumProduct, teams}}) {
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

void WeightView::sum_gradient(FusedPass& pass, Value rows, const Buffer& d_out,
                              const Buffer& in) const {
  // Vector lanes run along the right operand, so a narrow input goes on the left.
  const bool flipped = !order && inputs < kernels::kLanes && inputs < outputs;
  const kernels::Order view =
      flipped ? pass.order(inputs, outputs, [&](int i, int o) { return o * inputs + i; })
      : order ? pass.order(outputs, inputs, order)
              : kernels::Order{};
  const Buffer& left = flipped ? in : d_out;
  const Buffer& right = flipped ? d_out : in;

  const kernels::RowSpace all = FusedPass::space(rows);
  const int size = outputs * inputs;
  const bool in_turn = int64_t{size} * all.chunks() > pass.tiling().most_partial_sums;
  kernels::Placement pieces{.space = all, .granule = in_turn ? all.rows() : all.chunk_rows()};
  int part_rows = left.width;
  int part_columns = right.width;
  if (in_turn || pass.wide() || (snaps(pass) && !pass.tiling().whole_chunks)) {
    pieces.kernel = snaps(pass) ? Kernel::kOuterRuns : Kernel::kOuterSum;
    part_rows = kernels::product_shape(pieces.kernel).rows;
    part_columns = kernels::product_shape(pieces.kernel).columns;
  } else if (!pass.tiling().whole_chunks) {  // a narrow team holds 4,096 sums, in fours
    part_columns = std::min(ceil_div(right.width, 4) * 4, 128);
    part_rows = 1024 / part_columns * 4;
  }
  pieces.parts = ceil_div(left.width, part_rows) * ceil_div(right.width, part_columns);
  pass.sum_rows(pieces, in_turn ? 1 : all.chunks(), size, pass.gradient(param), view,
                [&](kernels::Matrix partial) {
                  return kernels::OuterSum{.left = pass.use(left),
                                           .right = pass.use(right),
                                           .partial = partial,
                                           .left_width = left.width,
                                           .right_width = right.width,
                                           .part_rows = part_rows,
                                           .part_columns = part_columns,
                                           .chunk_rows = all.chunk_rows(),
                                           .snaps = snaps(pass)};
                });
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
