#pragma once

// Stages that move numbers, and prepare weights for a step.

#include "kernels/math/elementary.h"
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

/// A matrix whose elements lie in another order in a parameter.
struct Order {
  const int* row_offsets = nullptr;
  const int* column_offsets = nullptr;
  int columns = 0;

  LOCKSTEP_INLINE bool present() const { return columns > 0; }
  LOCKSTEP_INLINE int at(int row, int column) const {
    return row_offsets[row] + column_offsets[column];
  }
};

/// Copies a parameter into the order that a kernel reads it in.
struct Reorder {
  const float* in;
  Rows out;
  Order order;
  int part_columns;       // of each of the teams that share a tile
  bool as_rates = false;  // x becomes −eˣ, which Mamba's scan would otherwise take for every line

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Span own = piece(team.tile.part, part_columns, order.columns);
    team.each_scalar(team.tile.rows, own.count, [&](int i, int j) {
      const int row = team.tile.first_row + i;
      const float x = in[order.at(row, own.first + j)];
      out.at(row)[own.first + j] = as_rates ? -exp(x) : x;
    });
  }
};

/// Copies the weights of a snapped product, already snapped. A tile is one run.
struct SnapWeights {
  static constexpr int kColumns = 64;  // of each of the teams that share it

  Reorder copy;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.snap_weights(copy);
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
