#pragma once

// Stages that move numbers without changing them.

#include "kernels/tile.h"

namespace lockstep::kernels {

/// out[row] = in[source[row]], or zeros where the source is negative.
struct GatherRows {
  Matrix in, out;
  const int* source;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows to = team.rows(out);
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      const int from = source[team.tile.first_row + row];
      lanes.store(to[row], lanes.load_if(from >= 0, in.at(larger(from, 0))));
    });
  }
};

/// out[i] = in[source[i]]: a parameter in the order that a kernel reads it. Rows are elements.
struct Reorder {
  const float* in;
  float* out;
  const int* source;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int first = team.tile.first_row;
    team.each_scalar(team.tile.rows, [&](int i) { out[first + i] = in[source[first + i]]; });
  }
};

/// Tap j of position t reads position t + first + j·spacing of its line; outside it, zeros.
struct Window {
  int taps, first, spacing;
};

/// (rows, width) to (rows, taps·width), so that a convolution becomes a matrix product.
struct Unfold {
  Matrix in, out;
  Window window;
  int width, length;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows from = team.rows(in);
    const Rows to = team.rows(out);
    team.each_position(length, width, [&](int row, int t, auto lanes) {
      for (int tap = 0; tap < window.taps; ++tap) {
        const int shift = window.first + tap * window.spacing;
        const bool inside = t + shift >= 0 && t + shift < length;
        lanes.store(to[row] + tap * width, lanes.load_if(inside, from[inside ? row + shift : row]));
      }
    });
  }
};

/// The gradient of `Unfold`.
struct Fold {
  Matrix d_out, d_in;
  Window window;
  int width, length;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows from = team.rows(d_out);
    const Rows to = team.rows(d_in);
    team.each_position(length, width, [&](int row, int t, auto lanes) {
      typename Team::Vec sum = 0.0F;
      LOCKSTEP_PIPELINE
      for (int tap = 0; tap < window.taps; ++tap) {
        const int shift = window.first + tap * window.spacing;
        const bool inside = t - shift >= 0 && t - shift < length;
        sum = sum + lanes.load_if(inside, from[inside ? row - shift : row] + tap * width);
      }
      lanes.store(to[row], sum);
    });
  }
};

}  // namespace lockstep::kernels
