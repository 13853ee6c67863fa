#pragma once

// cafa's pooling. Lattice rows are (slab, outer, position, inner), where a slab is one time step of
// one sample; pooled rows are (slab, position).

#include "kernels/tile.h"

namespace lockstep::kernels {

struct AxisShape {
  int outer, length, inner, width;

  LOCKSTEP_INLINE int cells() const { return outer * length * inner; }
  LOCKSTEP_INLINE int position(int row) const { return row / inner % length; }
  LOCKSTEP_INLINE int pooled_row(int row) const { return row / cells() * length + position(row); }

  /// Calls f with the first cell of each line of a slab. One loop, so that its loads overlap.
  template <class F>
  LOCKSTEP_INLINE void each_line(F f) const {
    int cell = 0;
    int block_end = inner;
    LOCKSTEP_PIPELINE
    for (int line = 0; line < outer * inner; ++line) {
      f(cell);
      const bool last = ++cell == block_end;
      cell += last ? (length - 1) * inner : 0;
      block_end += last ? length * inner : 0;
    }
  }
};

/// out = the sum over the other axes, divided by `count` at that position. Rows are pooled.
struct AxisMean {
  Matrix in, out;
  const float* count;
  AxisShape axis;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_position(axis.length, axis.width, [&](int row, int position, auto lanes) {
      const int slab = (team.tile.first_row + row) / axis.length;
      const Rows cells{in.at(slab * axis.cells() + position * axis.inner), in.stride};
      typename Team::Vec sum = 0.0F;
      axis.each_line([&](int line) { sum = sum + lanes.load(cells.at(line)); });
      lanes.store(team.rows(out)[row], sum / count[position]);
    });
  }
};

/// Rows are the lattice's.
struct AxisMeanBackward {
  Matrix d_out, d_in;
  const float* count;
  AxisShape axis;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each(team.tile.rows, [&](int row) {
      const int cell = team.tile.first_row + row;
      const float* from = d_out.at(axis.pooled_row(cell));
      const float share = 1.0F / count[axis.position(cell)];
      team.across(axis.width,
                  [&](auto lanes) { lanes.store(team.rows(d_in)[row], lanes.load(from) * share); });
    });
  }
};

}  // namespace lockstep::kernels
