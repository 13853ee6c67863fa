#include "ops/fused/snapped.h"

#include "core/round_up.h"

namespace lockstep {
namespace {

using kernels::ceil_div;
using kernels::SnappedProduct;

Snapped snapped_once(FusedPass& pass, Value x) {
  auto& [by_rows, by_columns] = pass.snapped_values()[x.id];
  if (!by_rows.present()) {
    const Snapped made = Grids(pass, FusedPass::space(x), pass.buffer(x)).snap();
    by_rows = made.by_rows;
    by_columns = made.by_columns;
  }
  return {by_rows, by_columns};
}

/// One side of a product, whose sums run along its rows or down its columns.
struct Factor {
  Buffer numbers;
  bool by_columns;
};

/// A CPU widens each operand once a tile, so tiles are as large as give every thread several.
std::pair<int, int> product_tile(int rows, int columns, const kernels::Tiling& tiling) {
  if (tiling.vendor_multiplies) return {rows, columns};
  int height = 4 * SnappedProduct::kRows;
  int width = 8 * kernels::kCellColumns;
  while (ceil_div(rows, height) * ceil_div(columns, width) < 4 * tiling.teams &&
         height > SnappedProduct::kRows) {
    (width > height ? width : height) /= 2;
  }
  const auto even = [](int total, int most, int unit) {
    return static_cast<int>(round_up(ceil_div(total, ceil_div(total, most)), unit));
  };
  return {even(rows, height, kernels::kLanes), even(columns, width, kernels::kCellColumns)};
}

/// out (rows, width) = the sums of `steps` products, chunk by chunk.
void multiply_exactly(FusedPass& pass, const Factor& left, const Factor& right, int steps, int rows,
                      const Buffer& out, bool adds) {
  kernels::Recorder& recorder = pass.recorder();
  const auto [height, width] = product_tile(rows, out.width, pass.tiling());
  for (int first = 0; first < steps; first += kernels::kLongestSum, adds = true) {
    const kernels::Matrix scratch =
        pass.tiling().vendor_multiplies
            ? pass.use_whole(adds ? recorder.allocate(rows, out.width) : Buffer{})
            : pass.use(recorder.allocate_scratch(SnappedProduct::scratch_floats(height, width)));
    pass.emit({.space = {rows, 1},
               .granule = height,
               .parts = ceil_div(out.width, width),
               .kernel = kernels::Kernel::kVendor},
              SnappedProduct{.left = {pass.use_whole(left.numbers), left.by_columns},
                             .right = {pass.use_whole(right.numbers), right.by_columns},
                             .out = pass.use_typed(out),
                             .scratch = scratch,
                             .rows = rows,
                             .columns = out.width,
                             .steps = {first, std::min(kernels::kLongestSum, steps - first)},
                             .part_columns = width,
                             .adds = adds});
  }
}

}  // namespace

Grids::Grids(FusedPass& pass, kernels::RowSpace rows, const Buffer& matrix, int chunk_columns,
             int chunk_rows)
    : pass_(&pass),
      rows_(rows),
      matrix_(matrix),
      chunk_cells_(chunk_columns / kernels::kCellColumns),
      chunk_rows_(chunk_rows) {
  // In whole quads, so that only a ragged matrix takes the ragged kernel.
  const auto table = [&](int count, int width) {
    return pass.recorder().allocate(count, static_cast<int>(round_up(width, 4)));
  };
  const int cells = ceil_div(matrix.width, kernels::kCellColumns);
  const int bands = ceil_div(rows.rows(), kernels::kCellRows);
  const int chunks = ceil_div(rows.rows(), chunk_rows);
  const Buffer column_squares = table(bands, matrix.width);
  row_shifts_ = table(rows.rows(), ceil_div(cells, chunk_cells_));
  column_shifts_ = table(chunks, matrix.width);
  per_bf16_row(pass, rows,
               kernels::MeasureRows{pass.use_typed(matrix), pass.use(table(rows.rows(), cells)),
                                    pass.use_whole(column_squares), pass.use_whole(row_shifts_),
                                    matrix.width, chunk_cells_},
               false, kernels::kCellRows);
  pass.emit(
      {.space = {chunks * cells, 1}, .barrier = true, .kernel = kernels::Kernel::kRaggedBf16Rows},
      kernels::MeasureColumns{pass.use_whole(column_squares), pass.use_whole(column_shifts_),
                              matrix.width, bands, chunk_rows / kernels::kCellRows});
}

Snapped Grids::snap(Sides sides, Rounding rounding) const {
  const auto room = [&] { return pass_->recorder().allocate_bf16(rows_.rows(), matrix_.width); };
  Snapped out;
  if ((sides & kRows) != 0) out.by_rows = matrix_.is_bf16 ? matrix_ : room();
  if ((sides & kColumns) != 0) out.by_columns = room();
  if ((sides & kBothAtOnce) != 0) out.by_both = room();
  std::vector<float> phases(kernels::kCellColumns);
  for (int i = 0; i < kernels::kCellColumns; ++i) phases[i] = kernels::dither_phase(0, i);
  per_bf16_row(
      *pass_, rows_,
      kernels::Snap{pass_->use_typed(matrix_), pass_->use_whole(row_shifts_),
                    pass_->use_whole(column_shifts_), pass_->use_whole(out.by_rows),
                    pass_->use_whole(out.by_columns), pass_->use_whole(out.by_both), matrix_.width,
                    chunk_cells_, chunk_rows_,
                    rounding == Rounding::kDithered ? pass_->recorder().table(phases) : nullptr},
      true);
  return out;
}

SnappedLinear::SnappedLinear(FusedPass& pass, Value x, const Param& weight)
    : SnappedLinear(pass, FusedPass::space(x), snapped_once(pass, x), weight) {}

SnappedLinear::SnappedLinear(FusedPass& pass, kernels::RowSpace rows, const Snapped& x,
                             const Param& weight)
    : pass_(&pass),
      rows_(rows),
      x_(x),
      weight_(weight),
      grids_(pass, {outputs(), 1}, weight_shaped(pass.weight(weight))) {}

Buffer SnappedLinear::room_for(int width, int steps) const {
  return steps > kernels::kLongestSum ? pass_->recorder().allocate(rows_.rows(), width)
                                      : pass_->recorder().allocate_bf16(rows_.rows(), width);
}

Buffer SnappedLinear::forward(Buffer y) const {
  if (!y.present()) y = room_for(outputs(), inputs());
  multiply_exactly(*pass_, {x_.by_rows, false}, {grids_.snap(Grids::kRows).by_rows, false},
                   inputs(), rows_.rows(), y, false);
  return y;
}

void SnappedLinear::backward(const Buffer& dy, const Buffer& dx, bool adds, Rounding of_dy) const {
  const Snapped d_out = Grids(*pass_, rows_, dy).snap(Grids::kEach, of_dy);
  multiply_exactly(*pass_, {d_out.by_columns, true}, {x_.by_columns, true}, rows_.rows(), outputs(),
                   weight_shaped(pass_->gradient(weight_)), false);
  multiply_exactly(*pass_, {d_out.by_rows, false}, {grids_.snap(Grids::kColumns).by_columns, true},
                   outputs(), rows_.rows(), dx, adds);
}

}  // namespace lockstep
