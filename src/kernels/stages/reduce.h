#pragma once

// Sums over rows, for parameter gradients and the loss. The rows are cut into chunks that depend
// on the shape alone. Each chunk gives one row of `partial`, adding its rows
// in turn; `SumChunks` then adds the chunks in turn.

#include "kernels/tile.h"

namespace lockstep::kernels {

/// How a sum may depart from one chunk a team, to fill a GPU's teams.
enum class Sharing { kNone, kChunksShareATeam, kTeamsShareAChunk };

/// partial (left_width, right_width) = leftᵀ·right.
struct OuterSum {
  static constexpr Sharing kSharing = Sharing::kTeamsShareAChunk;

  Matrix left, right, partial;
  int left_width, right_width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows out{partial.at(team.tile.index), right_width};
    team.multiply_transposed(
        {team.rows(left), team.rows(right), nullptr, out, left_width, right_width, team.tile.rows});
  }
};

/// partial (width) = the sum of every `period`-th row. With the length of a line as the period,
/// `width` may reach past the first row into the rest of the line.
struct ColumnSum {
  static constexpr Sharing kSharing = Sharing::kChunksShareATeam;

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
