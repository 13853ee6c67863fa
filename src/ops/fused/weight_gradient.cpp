// How a weight's gradient, a sum over all rows, is cut up and given to teams.

#include "core/round_up.h"
#include "ops/fused/linear.h"

namespace lockstep {
namespace {

using kernels::ceil_div;
using kernels::Kernel;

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

/// The rows and columns of the gradient that one team sums.
std::pair<int, int> part_of_sum(Kernel kernel, const kernels::Tiling& tiling, int rows,
                                int columns) {
  if (kernel != Kernel::kNarrow)
    return {kernels::product_shape(kernel).rows, kernels::product_shape(kernel).columns};
  if (tiling.whole_chunks) return {rows, columns};
  const int across = std::min(ceil_div(columns, 4) * 4, 128);  // it holds 4,096 sums, in fours
  return {1024 / across * 4, across};
}

}  // namespace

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
  const bool of_runs = snaps(pass) && pass.tiling().weights_in_panels;
  // Matrix units pass through the chunks sooner than many of their sums could be stored.
  const bool in_turn =
      int64_t{size} * all.chunks() * (of_runs ? 16 : 1) > pass.tiling().most_partial_sums;
  kernels::Placement pieces{.space = all};
  if (of_runs) {
    const bool is_large = std::min(inputs, outputs) >= 384;
    pieces = {.section = kernels::Section::kRunSums,
              .space = {Runs(all).count, 1},
              .kernel = is_large ? Kernel::kLargeOuterRuns : Kernel::kSmallOuterRuns};
  } else if (in_turn || (pass.wide() && !pass.in_bf16())) {  // in bf16 only slender ones are left
    pieces.kernel = Kernel::kOuterSum;
  }
  const int chunk_rows = of_runs ? Runs(all).in_chunk : all.chunk_rows();
  const std::pair part = part_of_sum(pieces.kernel, pass.tiling(), left.width, right.width);
  pieces.granule = in_turn ? pieces.space.rows() : chunk_rows;
  pieces.parts = ceil_div(left.width, part.first) * ceil_div(right.width, part.second);
  const Buffer left_terms = of_runs ? snap_runs(pass, all, left) : left;
  const Buffer right_terms = of_runs ? snap_runs(pass, all, right) : right;
  pass.sum_rows(pieces, in_turn ? 1 : all.chunks(), size, pass.gradient(param), view,
                [&](kernels::Matrix partial) {
                  return kernels::OuterSum{.left = pass.use(left_terms),
                                           .right = pass.use(right_terms),
                                           .partial = partial,
                                           .left_width = left.width,
                                           .right_width = right.width,
                                           .part_rows = part.first,
                                           .part_columns = part.second,
                                           .chunk_rows = chunk_rows,
                                           .snaps = snaps(pass)};
                });
}

}  // namespace lockstep
