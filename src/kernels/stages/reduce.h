#pragma once

// Sums over rows, for parameter gradients and the loss. The rows are cut into chunks that depend
// on the shape alone. Each chunk gives one row of `partial`, adding its rows
// in turn; `SumChunks` then adds the chunks in turn.

#include "kernels/panels.h"
#include "kernels/stages/copy.h"

namespace lockstep::kernels {

/// partial (left_width, right_width) = leftᵀ·right. The teams that share a tile each take one
/// rectangle of it. A tile of several chunks adds their sums itself, as `SumChunks` would.
struct OuterSum {
  Matrix left, right, partial;
  int left_width, right_width;
  int part_rows, part_columns, chunk_rows;
  bool snaps;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int across = ceil_div(right_width, part_columns);
    const Span rows = piece(team.tile.part / across, part_rows, left_width);
    const Span columns = piece(team.tile.part % across, part_columns, right_width);
    const Rows out{partial.at(team.tile.index), right_width};
    team.multiply_transposed(
        {.left = team.rows(left).from_column(rows.first * floats_per_column(snaps)),
         .right = team.rows(right).from_column(columns.first * floats_per_column(snaps)),
         .start = nullptr,
         .out = out.from_row(rows.first).from_column(columns.first),
         .rows = rows.count,
         .columns = columns.count,
         .depth = team.tile.rows,
         .chunk = chunk_rows,
         .snaps = snaps});
  }
};

/// A GPU snaps each operand of an `OuterSum` once, down its columns, whereupon its rows are runs. A
/// tile is a chunk. A CPU snaps within the product instead.
struct SnapRuns {
  static constexpr int kColumns = 128;  // of each of the teams that share a tile

  Matrix in, out;
  int width, chunk_runs;

  template <class Team>
  LOCKSTEP_INLINE void run([[maybe_unused]] Team& team) const {
    if constexpr (kOnGpu) {
      const Span own = piece(team.tile.part, kColumns, width);
      team.snap_runs(team.rows(in).from_column(own.first), own.count,
                     {out.at(team.tile.index * chunk_runs) + own.first * kRunWords, out.stride});
    }
  }
};

/// partial (width) = the sum of every `period`-th row. With the length of a line as the period,
/// `width` may reach past the first row into the rest of the line.
struct ColumnSum {
  Matrix in, partial;
  int width, period, chunk_rows;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int first_chunk = team.tile.first_row / chunk_rows;
    team.each_vector(ceil_div(team.tile.rows, chunk_rows), width, [&](int chunk, auto lanes) {
      const int end = smaller((chunk + 1) * chunk_rows, team.tile.rows);
      const int first =
          ceil_div((first_chunk + chunk) * chunk_rows, period) * period - team.tile.first_row;
      const int count = ceil_div(larger(end - first, 0), period);
      lanes.store(partial.at(first_chunk + chunk),
                  lanes.sum_rows(team.rows(in).every(period, first), count));
    });
  }
};

/// out = the sum of the `chunks` rows of `partial`. Rows of the tile are elements.
struct SumChunks {
  Matrix partial;
  float* out;
  Order order;  // if present, the elements are whole rows of that view of `out`
  int chunks;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int first = team.tile.first_row;
    const Rows terms{partial.data + first, partial.stride};
    float* sums = order.present() ? terms[0] : out + first;
    team.each_vector(1, team.tile.rows, [&](int /*row*/, auto lanes) {
      lanes.store(sums, lanes.sum_rows(terms, chunks));
    });
    if (!order.present()) return;
    team.sync();
    const int first_row = first / order.columns;
    team.each_scalar(team.tile.rows / order.columns, order.columns, [&](int i, int j) {
      out[order.at(first_row + i, j)] = sums[i * order.columns + j];
    });
  }
};

}  // namespace lockstep::kernels
