#pragma once

// A matrix becomes an operand of exact products in three launches: its squares are added cell by
// cell, its columns get their grids, and it is rounded. See kernels/math/snap.h.

#include "kernels/math/snap.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// Squares are first added within cells of this size, which is part of the numerics.
inline constexpr int kCellRows = 16;
inline constexpr int kCellVectors = 4;
inline constexpr int kCellColumns = kCellVectors * kLanes;

/// f(i, lanes) for each vector of a cell's row.
template <class Team, class F>
LOCKSTEP_INLINE void across_cell(const Team& team, int cell, int width, F f) {
  LOCKSTEP_UNROLL
  for (int i = 0; i < kCellVectors; ++i) {
    const int first = cell * kCellColumns + i * kLanes;
    if (first < width) f(i, team.lanes(first, width));
  }
}

/// Finds the grid of each chunk of each row, and adds up the squares in each cell's columns.
struct MeasureRows {
  TypedMatrix in;
  Matrix row_squares;     // (rows, cells)
  Matrix column_squares;  // (rows / kCellRows, width)
  Matrix row_shifts;      // (rows, chunks)
  int width, chunk_cells;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const TypedRows x(team, in);
    const Rows squares = team.rows(row_squares);
    const int cells = ceil_div(width, kCellColumns);
    team.each(ceil_div(team.tile.rows, kCellRows), cells, [&](int band, int cell) {
      Vec down[kCellVectors] = {0.0F, 0.0F, 0.0F, 0.0F};
      const Span rows = piece(band, kCellRows, team.tile.rows);
      for (int row = rows.first; row < rows.first + rows.count; ++row) {
        Vec along = 0.0F;
        across_cell(team, cell, width, [&](int i, auto lanes) {
          const Vec number = x.load(lanes, row);
          along = mul_add(number, number, along);
          down[i] = mul_add(number, number, down[i]);
        });
        team.store_once(squares.at(row) + cell, team.sum_lanes(along));
      }
      float* const out = column_squares.at(team.tile.first_row / kCellRows + band);
      across_cell(team, cell, width, [&](int i, auto lanes) { lanes.store(out, down[i]); });
    });
    team.sync();
    team.each_scalar(team.tile.rows, ceil_div(cells, chunk_cells), [&](int row, int chunk) {
      const Span own = piece(chunk, chunk_cells, cells);
      float sum = 0.0F;
      for (int cell = 0; cell < own.count; ++cell) sum = sum + squares.at(row)[own.first + cell];
      team.rows(row_shifts).at(row)[chunk] = shift_by_length(sum);
    });
  }
};

/// Finds the grid of each chunk of each column. A tile's rows are pairs of a chunk and a cell.
struct MeasureColumns {
  Matrix column_squares;
  Matrix column_shifts;  // (chunks, width)
  int width, bands, chunk_bands;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int cells = ceil_div(width, kCellColumns);
    const auto chunk_of = [&](int row) { return (team.tile.first_row + row) / cells; };
    const auto first_of = [&](int row) {
      return (team.tile.first_row + row) % cells * kCellColumns;
    };
    team.each(team.tile.rows, kCellVectors, [&](int row, int i) {
      const int first = first_of(row) + i * kLanes;
      if (first >= width) return;
      const Span own = piece(chunk_of(row), chunk_bands, bands);
      const auto lanes = team.lanes(first, width);
      lanes.store(column_shifts.at(chunk_of(row)),
                  lanes.sum_rows({column_squares.at(own.first), column_squares.stride}, own.count));
    });
    team.sync();
    team.each_scalar(team.tile.rows, kCellColumns, [&](int row, int i) {
      float* const sum = column_shifts.at(chunk_of(row)) + first_of(row) + i;
      if (first_of(row) + i < width) *sum = shift_by_length(*sum);
    });
  }
};

/// Rounds to the rows' grids, to the columns', or to both at once, and then to bf16.
struct Snap {
  TypedMatrix in;
  Matrix row_shifts, column_shifts;
  Matrix by_rows, by_columns, by_both;  // any may be absent
  int width, chunk_cells, chunk_rows;
  const float* phases;  // those of the first cell's first row; null to round to the nearest

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const TypedRows x(team, in);
    team.each(team.tile.rows, ceil_div(width, kCellColumns), [&](int row, int cell) {
      Vec numbers[kCellVectors] = {0.0F, 0.0F, 0.0F, 0.0F};
      across_cell(team, cell, width, [&](int i, auto lanes) { numbers[i] = x.load(lanes, row); });
      const int place = team.tile.first_row + row;
      const float of_row = row_shifts.at(place)[small_quotient(cell, chunk_cells)];
      const float* const of_columns = column_shifts.at(place / chunk_rows);
      const auto write = [&](const Matrix& out, auto shift_of) {
        if (!out.present()) return;
        across_cell(team, cell, width, [&](int i, auto lanes) {
          if (phases == nullptr)
            return lanes.store(as_bf16(out.at(place)), snap(numbers[i], shift_of(lanes)));
          const Vec phase = team.lanes(i * kLanes, kCellColumns).load(phases) +
                            dither_phase(place, cell * kCellColumns);
          lanes.store(as_bf16(out.at(place)), snap_dithered(numbers[i], shift_of(lanes), phase));
        });
      };
      write(by_rows, [&](auto /*lanes*/) { return of_row; });
      write(by_columns, [&](auto lanes) { return lanes.load(of_columns); });
      write(by_both, [&](auto lanes) { return joint_shift(Vec(of_row), lanes.load(of_columns)); });
    });
  }
};

/// One side of a `SnappedProduct`. The sum runs along its rows, or down its columns.
struct SnappedOperand {
  Matrix numbers;  // of bf16
  bool by_columns;

  /// The factor of step `step` of the sum, for row or column `index` of the output.
  LOCKSTEP_INLINE const Bf16* at(int index, int step) const {
    return by_columns ? as_bf16(numbers.at(step)) + index : as_bf16(numbers.at(index)) + step;
  }
};

/// out[i][j] = Σ left(i, k)·right(j, k) over one chunk of k, exactly. That is rounded once into a
/// bf16, or with `adds`, added to the float that `out` holds.
struct SnappedProduct {
  /// A CPU widens this many steps at once, and this many of its tile's rows.
  static constexpr int kSteps = 256;
  static constexpr int kRows = 96;

  SnappedOperand left, right;
  TypedMatrix out;
  Matrix scratch;  // for each tile of a CPU; for a vendor that `adds`, as large as `out`
  int rows, columns;
  Span steps;
  int part_columns;  // of each of the teams that share a tile; whole cells
  bool adds;

  /// The padding keeps rows from meeting in one set of the cache.
  static constexpr int padded(int floats) { return floats + kLanes; }
  static constexpr int scratch_floats(int tile_rows, int tile_columns) {
    return kSteps * tile_columns + kRows * padded(kSteps) + tile_rows * padded(tile_columns);
  }

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.multiply_snapped(*this);
  }
};

}  // namespace lockstep::kernels
