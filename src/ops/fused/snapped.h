#pragma once

// Exact products of bf16 operands. See kernels/math/snap.h.

#include "ops/fused/pass.h"

namespace lockstep {

/// Emits a stage of `kernels::Bf16RowStages`.
template <class Stage>
void per_bf16_row(FusedPass& pass, kernels::RowSpace rows, const Stage& stage, bool barrier = false,
                  int granule = 1) {
  pass.emit(
      {.space = rows, .granule = granule, .barrier = barrier, .kernel = kernels::Kernel::kBf16Rows},
      stage);
}

/// A matrix in bf16: on the grids of its rows, on those of its columns, or on both at once.
struct Snapped {
  Buffer by_rows, by_columns, by_both = {};
};

/// Many small numbers of one sign beside a large one would all round to zero, and their sum be
/// lost.
enum class Rounding : uint8_t { kNearest, kDithered };

/// The grids of a matrix's rows and columns, chunk by chunk.
class Grids {
 public:
  enum Sides : uint8_t { kRows = 1, kColumns = 2, kEach = 3, kBothAtOnce = 4 };

  /// Emits the stages that find them.
  Grids(FusedPass& pass, kernels::RowSpace rows, const Buffer& matrix,
        int chunk_columns = kernels::kLongestSum, int chunk_rows = kernels::kLongestSum);

  /// A matrix of bf16 is overwritten by its rows' form.
  Snapped snap(Sides sides = kEach, Rounding rounding = Rounding::kNearest) const;

 private:
  FusedPass* pass_;
  kernels::RowSpace rows_;
  Buffer matrix_, row_shifts_, column_shifts_;
  int chunk_cells_, chunk_rows_;
};

/// y = x·Wᵀ and its gradients. The weight is snapped just before each use, so no copy of it waits.
class SnappedLinear {
 public:
  /// x is snapped once, however many maps take it.
  SnappedLinear(FusedPass& pass, Value x, const Param& weight);
  SnappedLinear(FusedPass& pass, kernels::RowSpace rows, const Snapped& x, const Param& weight);

  /// Into y, or else into `room_for` it.
  Buffer forward(Buffer y = {}) const;
  /// Writes the weight's gradient, and x's into dx or adds it there. A dy of bf16 is overwritten.
  void backward(const Buffer& dy, const Buffer& dx, bool adds = false,
                Rounding of_dy = Rounding::kNearest) const;
  /// For x's gradient; see `room_for`.
  Buffer room_for_dx() const { return room_for(inputs(), outputs()); }

 private:
  /// In bf16, unless the sums have several chunks, which are added in floats.
  Buffer room_for(int width, int steps) const;
  int outputs() const { return static_cast<int>(weight_.shape[0]); }
  int inputs() const { return static_cast<int>(weight_.shape[1]); }
  Buffer weight_shaped(float* data) const { return {-1, data, 0, inputs(), inputs()}; }

  FusedPass* pass_;
  kernels::RowSpace rows_;
  Snapped x_;
  Param weight_;
  Grids grids_;
};

}  // namespace lockstep
