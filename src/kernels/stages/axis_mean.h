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
      LOCKSTEP_PIPELINE
      for (int i = 0; i < axis.inner; ++i) {
        sum = sum + lanes.sum_rows(cells.every(axis.length * axis.inner, i), axis.outer);
      }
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
