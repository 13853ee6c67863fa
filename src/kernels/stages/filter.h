#pragma once

// A causal convolution with one kernel, (taps, width), per feature.

#include "kernels/tile.h"

namespace lockstep::kernels {

/// out[t] = bias + Σₛ kernel[s]·in[t − s]. Reversed, with t + s, it is its own input gradient.
struct CausalFilter {
  Matrix in, out;
  Rows kernel;
  const float* bias;  // may be null
  int taps, width, length;
  bool reversed;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows x = team.rows(in);
    const Rows y = team.rows(out);
    const int direction = reversed ? 1 : -1;
    team.each_position(length, width, [&](int row, int t, auto lanes) {
      const int reach = smaller(taps, reversed ? length - t : t + 1);
      auto sum = lanes.load_if(bias != nullptr, bias);
      LOCKSTEP_PIPELINE
      for (int s = 0; s < reach; ++s) {
        sum = mul_add(lanes.load(kernel[s]), lanes.load(x[row + direction * s]), sum);
      }
      lanes.store(y[row], sum);
    });
  }
};

/// One chunk's share of the kernel's gradient: partial[s] = Σₜ d_out[t]·in[t − s].
struct FilterKernelSum {
  Matrix in, d_out, partial;
  int taps, width, length;
  int part_columns;  // of each of the teams that share a tile

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Span own = piece(team.tile.part, part_columns, width);
    const Rows x = team.rows(in).from_column(own.first);
    const Rows dy = team.rows(d_out).from_column(own.first);
    const int first_line = -(team.tile.first_row % length);  // may start before the chunk
    team.each_vector(taps, own.count, [&](int s, auto lanes) {
      typename Team::Vec sum = 0.0F;
      for (int line = first_line; line < team.tile.rows; line += length) {
        const int end = smaller(line + length, team.tile.rows);
        sum = sum + lanes.sum_products(Rows{dy[larger(line + s, 0)], dy.stride},
                                       Rows{x[larger(line + s, 0) - s], x.stride},
                                       end - larger(line + s, 0));
      }
      lanes.store(partial.at(team.tile.index) + s * width + own.first, sum);
    });
  }
};

}  // namespace lockstep::kernels
