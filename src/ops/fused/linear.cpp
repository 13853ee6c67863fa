#include "ops/fused/linear.h"
#include "core/round_up.h"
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

/// How the rows of a space fall into runs, of which each chunk begins one.
struct Runs {
  int in_chunk, count;

  explicit Runs(kernels::RowSpace all)
      : in_chunk(ceil_div(all.chunk_rows(), kernels::kRunSteps)),
        count(all.rows() / all.chunk_rows() * in_chunk +
              ceil_div(all.rows() % all.chunk_rows(), kernels::kRunSteps)) {}
};

Buffer snap_runs(FusedPass& pass, kernels::RowSpace all, const Buffer& matrix) {
  Buffer& snapped = pass.snapped_runs()[{matrix.id, matrix.column, matrix.width}];
  if (snapped.present() && matrix.id >= 0) return snapped;
  const Runs runs(all);
  snapped = pass.recorder().allocate(
      runs.count, round_up(matrix.width, kernels::kSnappedGroup) * kernels::kRunWords);
  pass.emit({.section = kernels::Section::kRowSums,
             .space = all,
             .granule = all.chunk_rows(),
             .parts = ceil_div(matrix.width, kernels::SnapRuns::kColumns)},
            kernels::SnapRuns{pass.use_whole(matrix), pass.use_whole(snapped), matrix.width,
                              runs.in_chunk});
  return snapped;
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
  Buffer left = flipped ? in : d_out;
  Buffer right = flipped ? d_out : in;
  kernels::OuterSum sum{{},         {},          {}, left.width, right.width,
                        left.width, right.width, 0,  snaps(pass)};

  const kernels::RowSpace all = FusedPass::space(rows);
  const int size = outputs * inputs;
  const int64_t partial_sums = int64_t{size} * all.chunks();
  bool in_turn = partial_sums > pass.tiling().most_partial_sums;
  kernels::Placement pieces{.space = all};
  sum.chunk_rows = all.chunk_rows();
  if (sum.snaps && pass.tiling().weights_in_panels) {
    // Matrix units pass through the chunks sooner than many of their sums could be stored.
    in_turn = 16 * partial_sums > pass.tiling().most_partial_sums;
    left = snap_runs(pass, all, left);
    right = snap_runs(pass, all, right);
    pieces = {.section = kernels::Section::kRunSums,
              .space = {Runs(all).count, 1},
              .kernel = std::min(inputs, outputs) >= 384 ? Kernel::kLargeOuterRuns
                                                         : Kernel::kSmallOuterRuns};
    sum.chunk_rows = Runs(all).in_chunk;
  } else if (in_turn || (pass.wide() && !pass.in_bf16())) {  // else it has only slender ones
    pieces.kernel = Kernel::kOuterSum;
  }
  if (pieces.kernel != Kernel::kNarrow) {
    sum.part_rows = kernels::product_shape(pieces.kernel).rows;
    sum.part_columns = kernels::product_shape(pieces.kernel).columns;
  } else if (!pass.tiling().whole_chunks) {  // a narrow team holds 4,096 sums, in fours
    sum.part_columns = std::min(ceil_div(right.width, 4) * 4, 128);
    sum.part_rows = 1024 / sum.part_columns * 4;
  }
  pieces.granule = in_turn ? pieces.space.rows() : sum.chunk_rows;
  pieces.parts =
      ceil_div(sum.left_width, sum.part_rows) * ceil_div(sum.right_width, sum.part_columns);
  pass.sum_rows(pieces, in_turn ? 1 : all.chunks(), size, pass.gradient(param), view,
                [&](kernels::Matrix partial) {
                  sum.left = pass.use(left);
                  sum.right = pass.use(right);
                  sum.partial = partial;
                  return sum;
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
