#include "ops/fused/snapped.h"

#include "core/round_up.h"

namespace lockstep {
namespace {

using kernels::ceil_div;
using kernels::SnappedProduct;

/// A CPU widens each operand once a tile, so tiles are as large as give every thread several.
std::pair<int, int> product_tile(int rows, int columns, const kernels::Tiling& tiling) {
  if (tiling.vendor_multiplies) return {rows, columns};
  int height = 4 * SnappedProduct::kRows;
  int width = 8 * SnappedProduct::kPanelColumns;
  while (ceil_div(rows, height) * ceil_div(columns, width) < 4 * tiling.teams &&
         height > SnappedProduct::kRows) {
    (width > height ? width : height) /= 2;
  }
  const auto even = [](int total, int most, int unit) {
    return static_cast<int>(round_up(ceil_div(total, ceil_div(total, most)), unit));
  };
  return {even(rows, height, kernels::kLanes), even(columns, width, SnappedProduct::kPanelColumns)};
}

int chunks_in(int steps) {
  return ceil_div(steps, kernels::kLongestSum);
}

/// In whole quads, so that only a ragged matrix takes the ragged kernel.
Buffer side_table(FusedPass& pass, int rows, int width) {
  return pass.recorder().allocate(rows, round_up(width, 4));
}

int rows_in(const std::vector<Param>& matrices) {
  int rows = 0;
  for (const Param& matrix : matrices) rows += static_cast<int>(matrix.shape[0]);
  return rows;
}

}  // namespace

kernels::Placement sweep_of(int rows, int width, int band_rows, bool whole_rows) {
  const int combs = kernels::combs_in(width);
  // A narrow matrix fills a team with several bands.
  const int bands = kernels::kSweepItems / combs;
  return {.space = {rows, 1},
          .granule = bands > 1 ? bands * kernels::kBandRows : band_rows,
          .parts = whole_rows ? 1 : ceil_div(combs, kernels::kSweepItems),
          .kernel = kernels::Kernel::kSweep};
}

Tallied::Tallied(FusedPass& pass, int rows, int width)
    : along(side_table(pass, rows, kernels::combs_in(width))),
      down(side_table(pass, ceil_div(rows, kernels::kBandRows), width)) {}

kernels::Tally tally_squares(FusedPass& pass, int rows, const Buffer& matrix) {
  const Tallied squares(pass, rows, matrix.width);
  pass.tallies()[matrix.id] = {squares.along, squares.down};
  return squares.use(pass);
}

Grids::Grids(FusedPass& pass, int rows, const Buffer& matrix)
    : pass_(&pass),
      rows_(rows),
      matrix_(matrix),
      row_shifts_(side_table(pass, rows, chunks_in(matrix.width))),
      column_shifts_(side_table(pass, chunks_in(rows), matrix.width)) {
  if (!pass.tallies().contains(matrix.id)) {
    pass.emit(
        sweep_of(rows, matrix.width),
        kernels::Measure{pass.use_typed(matrix), tally_squares(pass, rows, matrix), matrix.width});
  }
  const auto [along, down] = pass.tallies().extract(matrix.id).mapped();
  const int column_tiles = chunks_in(rows) * ceil_div(matrix.width, kernels::FindGrids::kColumns);
  pass.emit({.space = {column_tiles + ceil_div(rows, kernels::kSweepItems), 1},
             .kernel = sweep_of(rows, matrix.width).kernel},
            kernels::FindGrids{{pass.use_whole(along), pass.use_whole(down)},
                               pass.use_whole(row_shifts_),
                               pass.use_whole(column_shifts_),
                               rows,
                               down.width,
                               column_tiles});
}

Snapped Grids::snap(Sides sides, Rounding rounding, bool kept) const {
  const auto room = [&] { return pass_->recorder().allocate_bf16(rows_, matrix_.width); };
  Snapped out{rows_, {}, {}};
  if ((sides & kRows) != 0) out.by_rows = matrix_.is_bf16 && !kept ? matrix_ : room();
  if ((sides & kColumns) != 0) out.by_columns = room();
  std::vector<float> phases(kernels::kLanes);
  for (int i = 0; i < kernels::kLanes; ++i) phases[i] = kernels::dither_phase(0, i);
  pass_->emit(
      sweep_of(rows_, matrix_.width, kernels::kBandRows / 2),
      kernels::Snap{pass_->use_typed(matrix_), pass_->use_whole(row_shifts_),
                    pass_->use_whole(column_shifts_), pass_->use_bf16(out.by_rows),
                    pass_->use_bf16(out.by_columns), matrix_.width,
                    rounding == Rounding::kDithered ? pass_->recorder().table(phases) : nullptr});
  return out;
}

ChunkSums::ChunkSums(FusedPass& pass, int rows, int width, int chunks)
    : pass_(&pass),
      rows_(rows),
      stack_(pass.recorder().allocate_bf16(int64_t{chunks} * rows, width)) {}

void ChunkSums::multiply(const Factor& left, const Factor& right, int steps) {
  kernels::Recorder& recorder = pass_->recorder();
  const auto [height, width] = product_tile(rows_, stack_.width, pass_->tiling());
  for (int chunk = 0; chunk < chunks_in(steps); ++chunk) {
    const Buffer scratch =
        pass_->tiling().vendor_multiplies
            ? Buffer{}
            : recorder.allocate_scratch(SnappedProduct::scratch_floats(height, width));
    kernels::Bf16Matrix out = pass_->use_bf16(stack_);
    out.data = out.at(static_cast<int>(int64_t{count_++} * rows_));
    pass_->emit({.space = {rows_, 1},
                 .granule = height,
                 .parts = ceil_div(stack_.width, width),
                 .kernel = kernels::Kernel::kVendor},
                SnappedProduct{.left = {pass_->use_bf16(left.numbers), left.by_columns},
                               .right = {pass_->use_bf16(right.numbers), right.by_columns},
                               .out = out,
                               .scratch = pass_->use(scratch),
                               .rows = rows_,
                               .columns = stack_.width,
                               .steps = kernels::piece(chunk, kernels::kLongestSum, steps),
                               .part_columns = width});
  }
}

void ChunkSums::add(const Buffer& base, const Buffer& out) const {
  pass_->emit(sweep_of(rows_, out.width, kernels::kBandRows / 4),
              kernels::AddChunks{pass_->use_whole(base), pass_->use_bf16(stack_),
                                 pass_->use_typed(out), out.width, count_, rows_});
}

Buffer ChunkSums::total() const {
  if (count_ == 1) return stack_;
  const Buffer out = pass_->recorder().allocate_bf16(rows_, stack_.width);
  add({}, out);
  return out;
}

SnappedLinear::SnappedLinear(FusedPass& pass, const Snapped& x, std::vector<Param> weights)
    : pass_(&pass),
      x_(x),
      weights_(std::move(weights)),
      outputs_(rows_in(weights_)),
      grids_(pass, outputs_, joined([&](const Param& matrix) { return pass.weight(matrix); })) {}

Buffer SnappedLinear::joined(const std::function<float*(const Param&)>& address) const {
  const int inputs = x_.by_rows.width;
  float* const first = address(weights_[0]);
  int64_t size = element_count(weights_[0].shape);
  for (size_t i = 1; i < weights_.size(); size += element_count(weights_[i++].shape)) {
    if (address(weights_[i]) != first + size)
      throw NoFusedKernel("the fused path needs these weights to be made one after the other");
  }
  return {-1, first, 0, inputs, inputs};
}

ChunkSums SnappedLinear::forward() const {
  const int inputs = x_.by_rows.width;
  ChunkSums y(*pass_, x_.rows, outputs_, chunks_in(inputs));
  y.multiply({x_.by_rows, false}, {grids_.snap(Grids::kRows).by_rows, false}, inputs);
  return y;
}

ChunkSums SnappedLinear::backward(std::initializer_list<Outlet> outlets, Rounding of_dy) {
  FusedPass& pass = *outlets.begin()->map.pass_;
  const Snapped& x = outlets.begin()->map.x_;
  int chunks = 0;
  for (const Outlet& outlet : outlets) chunks += chunks_in(outlet.map.outputs_);
  ChunkSums dx(pass, x.rows, x.by_rows.width, chunks);
  for (const auto& [map, dy] : outlets) {
    const Snapped d_out = Grids(pass, x.rows, dy).snap(Grids::kEach, of_dy);
    ChunkSums d_weight(pass, map.outputs_, x.by_rows.width, chunks_in(x.rows));
    d_weight.multiply({d_out.by_columns, true}, {x.by_columns, true}, x.rows);
    d_weight.add({}, map.joined([&](const Param& matrix) { return pass.gradient(matrix); }));
    dx.multiply({d_out.by_rows, false}, {map.grids_.snap(Grids::kColumns).by_columns, true},
                map.outputs_);
  }
  return dx;
}

}  // namespace lockstep
