#pragma once

// Sums over rows, for parameter gradients and the loss. The rows are cut into chunks that depend
// on the shape alone. A tile is one chunk and writes row `tile.index` of `partial`, adding its rows
// in turn; `SumChunks` then adds the chunks in turn.

#include "kernels/tile.h"

namespace lockstep::kernels {

/// partial (left_width, right_width) = leftᵀ·right.
struct OuterSum {
  Matrix left, right, partial;
  int left_width, right_width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows a = team.rows(left);
    const Rows out{partial.at(team.tile.index), right_width};
    team.multiply({Rows{a.data, 1}, a.stride, team.rows(right), nullptr, out, left_width,
                   right_width, team.tile.rows});
  }
};

/// partial (width) = the sum of every `period`-th row. With the length of a line as the period,
/// `width` may reach past the first row into the rest of the line.
struct ColumnSum {
  Matrix in, partial;
  int width, period;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int first = (period - team.tile.first_row % period) % period;
    const int count = ceil_div(larger(team.tile.rows - first, 0), period);
    const Rows terms = team.rows(in).every(period, first);
    team.each_vector(1, width, [&](int /*row*/, auto lanes) {
      lanes.store(partial.at(team.tile.index), lanes.sum_rows(terms, count));
    });
  }
};

/// out = the sum of the `chunks` rows of `partial`. Rows of the tile are elements.
struct SumChunks {
  Matrix partial;
  float* out;
  const int* destination;  // if not null, element i goes to out[destination[i]]
  int chunks;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int first = team.tile.first_row;
    const Rows terms{partial.data + first, partial.stride};
    float* sums = destination == nullptr ? out + first : terms[0];
    team.each_vector(1, team.tile.rows, [&](int /*row*/, auto lanes) {
      lanes.store(sums, lanes.sum_rows(terms, chunks));
    });
    if (destination == nullptr) return;
    team.sync();
    team.each_scalar(team.tile.rows, [&](int i) { out[destination[first + i]] = sums[i]; });
  }
};

}  // namespace lockstep::kernels
