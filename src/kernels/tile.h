#pragma once

// The vocabulary of stages. A stage is a plain struct of pointers and sizes with one method,
// `run(team)`, which does the stage's work on one tile of rows. A team is one CPU thread or one
// CUDA block, and offers:
//
//   Vec, Lanes            16 floats side by side, and the 16 or fewer columns that they stand for
//   kColumns              16; or 8 or 32 in a team of attention, which never sums across lanes
//   kRegisters            about how many `Vec`s fit in registers
//   Heads                 its `HeadCapacities`; see stages/attention.h
//   tile                  the rows to work on
//   rows(matrix)          the matrix from the tile's first row on
//   each(n, f), each(n, m, f), each_vector(n, width, f), each_position(length, width, f)
//                         independent items of vector work, in any order or all at once
//   each_long_vector(n, width, f)   likewise, but f may get 32 columns, whose type is `VecOf`
//   each_scalar(n, f)     likewise, for scalar work
//   across(width, f)      within an item: each 16 columns in turn
//   store_once(to, x)     within an item: writes a number that all its lanes share
//   scalars<most>(from, count)   within an item: consecutive numbers that all its lanes read
//   pass_by<widest>(passing, count, width, f)   within an item: f(first, second, notes, rows) for
//                         consecutive runs of `count` rows, which all its lanes read
//   sync()                makes what the items wrote visible to later items
//   sum_lanes(v)          adds lanes i and i + 8, then i + 4, i + 2 and i + 1
//   swap_pairs(v)         exchanges lanes 2j and 2j + 1
//   multiply(product)     a matrix product; `right` holds weights, laid out as `Tiling` asks
//   snap_weights(copy)    makes those of a product that `snaps`
//   snap_runs(from, columns, to)   on a GPU, makes both operands of the next
//   multiply_transposed(product)   the same with left[k][i], plain rows and no start
//   multiply_snapped(product)      on a CPU; a GPU leaves a `SnappedProduct` to its vendor
//   Blocks                blocks of 64 × 64 scores; see stages/blocks.h
//
// Every sum that a stage writes has an order of its own, so no team can change a bit.

#include <cstdint>

#include "kernels/math/portable.h"

namespace lockstep::kernels {

inline constexpr int kLanes = 16;

/// A (rows, columns) buffer, or some columns of one.
struct Matrix {
  float* data = nullptr;  // row 0, in device memory
  int stride = 0;         // 0 repeats one row
  int local = -1;         // from 0 up: the tile's rows are here in the team's own memory instead

  LOCKSTEP_INLINE bool present() const { return data != nullptr || local >= 0; }
  /// Any row of a matrix that is not local.
  LOCKSTEP_INLINE float* at(int row) const {
    return data + uint64_t{static_cast<uint32_t>(row)} * static_cast<uint32_t>(stride);
  }
};

/// Rows counted from a tile's first.
struct Rows {
  float* data;
  int stride;

  /// A row of the same tile, line or chunk, whose sizes `FusedPass::create` limits.
  LOCKSTEP_INLINE float* operator[](int row) const { return near_row(data, row, stride); }
  /// Any row. With the stride in bytes, the offset of 64 bits is one instruction on a GPU.
  LOCKSTEP_INLINE float* at(int row) const {
    const auto bytes = static_cast<int>(static_cast<uint32_t>(stride) << 2);
    return reinterpret_cast<float*>(reinterpret_cast<char*>(data) + int64_t{row} * bytes);
  }
  LOCKSTEP_INLINE Rows from_row(int row) const { return {at(row), stride}; }
  LOCKSTEP_INLINE Rows from_column(int column) const { return {data + column, stride}; }
  /// Row `first` of each run of `length` rows.
  LOCKSTEP_INLINE Rows every(int length, int first = 0) const {
    return {(*this)[first], stride * length};
  }
};

/// Its rows are padded to whole vectors.
struct Bf16Matrix {
  Bf16* data = nullptr;
  int stride = 0;  // in floats

  LOCKSTEP_INLINE bool present() const { return data != nullptr; }
  LOCKSTEP_INLINE Bf16* at(int row) const {
    return reinterpret_cast<Bf16*>(Matrix{reinterpret_cast<float*>(data), stride}.at(row));
  }
};

struct TypedMatrix {
  Matrix memory;
  bool is_bf16 = false;

  /// f(a `Matrix` or a `Bf16Matrix`).
  template <class F>
  LOCKSTEP_INLINE void visit(F f) const {
    is_bf16 ? f(Bf16Matrix{reinterpret_cast<Bf16*>(memory.data), memory.stride}) : f(memory);
  }
};

/// What one team does in one launch: consecutive stages on consecutive rows.
struct alignas(16) Tile {
  int first_stage;
  int stages;
  int first_row;
  int rows;
  int index;  // among the tiles of these stages
  int part;   // among the `parts` teams that share these rows
  int parts;
};

/// How some stages' rows are dealt to teams.
struct Cut {
  int rows = 0, tile_rows = 0, parts = 1;

  LOCKSTEP_INLINE int tiles() const { return ceil_div(rows, tile_rows) * parts; }
  LOCKSTEP_INLINE Tile tile(int i, int first_stage = 0, int stages = 1) const {
    const int first = i / parts * tile_rows;
    return {first_stage, stages,    first, smaller(tile_rows, rows - first),
            i / parts,   i % parts, parts};
  }
};

/// out[i][j] = start[j] + Σₖ left[i][k]·right[k][j], by one fma for each k in turn.
struct Product {
  Rows left;
  Rows right;
  const float* start;  // null for zeros
  Rows out;
  int rows;
  int columns;
  int depth;
  int chunk = 0;  // if not 0, k goes in chunks of this many, whose sums are added in turn to +0
  /// Each run of k is snapped instead, to bf16, and summed exactly. The runs are added in turn, and
  /// then the start. Each chunk begins a run.
  bool snaps = false;
};

/// Up to three matrices whose rows go by together. Those with no data are left out.
struct Passing {
  static constexpr int kNotes = 4;
  Rows first, second;
  Rows notes;  // `kNotes` wide
};

/// Consecutive rows or columns.
struct Span {
  int first, count;
};

/// Piece `index` of `total` things, cut `size` at a time.
LOCKSTEP_INLINE Span piece(int index, int size, int total) {
  return {index * size, smaller(size, total - index * size)};
}

LOCKSTEP_INLINE Rows tile_rows(const Matrix& matrix, const Tile& tile, float* local_memory) {
  float* const shared = matrix.at(tile.first_row);
  float* const own = local_memory + matrix.local;
  return {matrix.local >= 0 ? own : shared, matrix.stride};
}

/// The floats that `Recorder::allocate_scratch` gave this tile.
LOCKSTEP_INLINE float* tile_scratch(const Matrix& matrix, const Tile& tile, float* local_memory) {
  return matrix.local >= 0 ? local_memory + matrix.local : matrix.at(tile.index);
}

/// A CPU takes long vectors as two chains of work, each of which fills the other's waits.
template <class Lanes>
using VecOf = typename Lanes::Vec;

template <class Team>
LOCKSTEP_INLINE float dot(const Team& team, const float* a, const float* b, int width) {
  typename Team::Vec sum = 0.0F;
  team.across(width, [&](auto lanes) { sum = mul_add(lanes.load(a), lanes.load(b), sum); });
  return team.sum_lanes(sum);
}

}  // namespace lockstep::kernels
