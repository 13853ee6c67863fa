#pragma once

// Exact products of bf16 operands. See kernels/math/snap.h.

#include "ops/fused/pass.h"

namespace lockstep {

/// For a stage that sweeps a matrix. A team takes all the columns if `whole_rows`.
kernels::Placement sweep_of(int rows, int width, int band_rows = kernels::kBandRows,
                            bool whole_rows = false);

/// Many small numbers of one sign beside a large one would all round to zero, and their sum be
/// lost.
enum class Rounding : uint8_t { kNearest, kDithered };

/// The room for a `kernels::Tally`.
struct Tallied {
  Buffer along, down;

  Tallied(FusedPass& pass, int rows, int width);
  kernels::Tally use(FusedPass& pass) const {
    return {pass.use_whole(along), pass.use_whole(down)};
  }
};

/// For the next stage, which writes this matrix and tallies its squares.
kernels::Tally tally_squares(FusedPass& pass, int rows, const Buffer& matrix);

/// A matrix in bf16, on the grids of its rows and on those of its columns.
struct Snapped {
  int rows;
  Buffer by_rows, by_columns;
};

/// The grids of a matrix's rows and columns, chunk by chunk.
class Grids {
 public:
  enum Sides : uint8_t { kRows = 1, kColumns = 2, kEach = 3 };

  /// Emits the stages that find them.
  Grids(FusedPass& pass, int rows, const Buffer& matrix);

  /// A matrix of bf16 is overwritten by its rows' form, unless it is `kept`.
  Snapped snap(Sides sides = kEach, Rounding rounding = Rounding::kNearest,
               bool kept = false) const;

 private:
  FusedPass* pass_;
  int rows_;
  Buffer matrix_, row_shifts_, column_shifts_;
};

/// The terms of a sum of products: that of each chunk, rounded to bf16.
class ChunkSums {
 public:
  ChunkSums(FusedPass& pass, int rows, int width, int chunks);

  /// One side of a product, whose sums run along its rows or down its columns.
  struct Factor {
    Buffer numbers;
    bool by_columns;
  };
  void multiply(const Factor& left, const Factor& right, int steps);

  /// out = base + the terms. `base` may be absent.
  void add(const Buffer& base, const Buffer& out) const;
  /// In bf16.
  Buffer total() const;

 private:
  FusedPass* pass_;
  int rows_;
  int count_ = 0;
  Buffer stack_;
};

/// y = x·Wᵀ and its gradients. The weight is snapped just before each use, so no copy of it waits.
class SnappedLinear {
 public:
  /// W is these matrices one below the other, as they lie in memory.
  SnappedLinear(FusedPass& pass, const Snapped& x, std::vector<Param> weights);

  ChunkSums forward() const;

  /// Writes the weights' gradients, and gives that of the x which these maps share. A dy of bf16 is
  /// overwritten.
  struct Outlet {
    const SnappedLinear& map;
    Buffer dy;
  };
  static ChunkSums backward(std::initializer_list<Outlet> outlets,
                            Rounding of_dy = Rounding::kNearest);

 private:
  Buffer joined(const std::function<float*(const Param&)>& address) const;

  FusedPass* pass_;
  Snapped x_;
  std::vector<Param> weights_;
  int outputs_;
  Grids grids_;
};

}  // namespace lockstep
