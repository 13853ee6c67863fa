#pragma once

// cafa's attention: one (length, length) kernel per slab, applied along every line of an axis.

#include "kernels/math/elementary.h"
#include "kernels/stages/axis_mean.h"

namespace lockstep::kernels {

/// kernel = softmax(query·keyᵀ·scale + bias). Rows are pooled.
struct AxisKernel {
  Matrix query, key, kernel;
  const float* bias;
  AxisShape axis;
  float scale;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows scores = team.rows(kernel);
    team.each(team.tile.rows, axis.length, [&](int row, int s) {
      const int position = small_remainder(row, axis.length);
      const float match =
          dot(team, team.rows(query)[row], team.rows(key)[row - position + s], axis.width);
      team.store_once(scores[row] + s, match * scale + bias[position * axis.length + s]);
    });
    team.sync();
    team.each(team.tile.rows, [&](int row) {
      float top = -kInfinity;
      for (int s = 0; s < axis.length; ++s)
        top = where_less(top, scores[row][s], scores[row][s], top);
      typename Team::Vec sum = 0.0F;
      team.across(axis.length,
                  [&](auto lanes) { sum = sum + lanes.keep(exp(lanes.load(scores[row]) - top)); });
      const float total = team.sum_lanes(sum);
      team.across(axis.length, [&](auto lanes) {
        lanes.store(team.rows(kernel)[row], exp(lanes.load(scores[row]) - top) / total);
      });
    });
  }
};

/// out = kernel·(in·mask) / (kernel·mask), where a zero denominator is 1. Rows are the lattice's.
struct AxisMix {
  Matrix kernel, in, out;
  Matrix gain;  // (rows, 1), saved: 1 / denominator
  const float* mask;
  AxisShape axis;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_vector(team.tile.rows, axis.width, [&](int row, auto lanes) {
      const int cell = team.tile.first_row + row;
      const int line = cell - axis.position(cell) * axis.inner;
      const float* shares = kernel.at(axis.pooled_row(cell));
      const float* present = mask + line % axis.cells();
      typename Team::Vec sum = 0.0F;
      float total = 0.0F;
      LOCKSTEP_PIPELINE
      for (int s = 0; s < axis.length; ++s) {
        const float share = shares[s] * present[s * axis.inner];
        total = total + share;
        sum = mul_add(lanes.load(in.at(line + s * axis.inner)), share, sum);
      }
      const float inverse = total == 0.0F ? 1.0F : 1.0F / total;
      lanes.store(team.rows(out)[row], sum * inverse);
      if (lanes.is_first()) team.store_once(team.rows(gain)[row], inverse);
    });
  }
};

/// The gradient of `AxisMix`'s input. Rows are the lattice's.
struct AxisMixBackward {
  Matrix kernel, gain, d_out, d_in;
  const float* mask;
  AxisShape axis;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_vector(team.tile.rows, axis.width, [&](int row, auto lanes) {
      const int cell = team.tile.first_row + row;
      const int position = axis.position(cell);
      const int line = cell - position * axis.inner;
      const Rows shares{kernel.at(cell / axis.cells() * axis.length) + position, kernel.stride};
      const float present = mask[cell % axis.cells()];
      typename Team::Vec sum = 0.0F;
      LOCKSTEP_PIPELINE
      for (int a = 0; a < axis.length; ++a) {
        const int reader = line + a * axis.inner;
        sum = mul_add(lanes.load(d_out.at(reader)), *shares[a] * *gain.at(reader), sum);
      }
      lanes.store(team.rows(d_in)[row], sum * present);
    });
  }
};

/// The gradient of the scores. Rows are pooled.
struct AxisScoreBackward {
  Matrix in, out, gain, d_out;  // on the lattice's rows
  Matrix kernel;
  Matrix d_scores;  // each slab's (length, length), from its first row
  const float* mask;
  AxisShape axis;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const Rows scores = team.rows(d_scores);
    // `out` does not change when a row of the kernel is scaled, so the softmax's own sum drops out.
    team.each(team.tile.rows, axis.length, [&](int row, int s) {
      const int position = (team.tile.first_row + row) % axis.length;
      const int slab = (team.tile.first_row + row) / axis.length * axis.cells();
      Vec sum = 0.0F;
      team.across(axis.width, [&](auto lanes) {
        axis.each_line([&](int line) {
          const int source = line + s * axis.inner;
          const int reader = slab + line + position * axis.inner;
          const Vec pull = lanes.load(in.at(slab + source)) - lanes.load(out.at(reader));
          sum =
              mul_add(lanes.load(d_out.at(reader)) * (mask[source] * *gain.at(reader)), pull, sum);
        });
      });
      team.store_once(scores[row - position] + position * axis.length + s,
                      team.sum_lanes(sum) * team.rows(kernel)[row][s]);
    });
  }
};

/// The gradients of the query and the key. Rows are pooled.
struct AxisKernelBackward {
  Matrix query, key, d_scores, d_query, d_key;
  AxisShape axis;
  float scale;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const Rows scores = team.rows(d_scores);
    team.each_position(axis.length, axis.width, [&](int row, int position, auto lanes) {
      const int first = row - position;
      Vec dq = 0.0F;
      Vec dk = 0.0F;
      LOCKSTEP_PIPELINE
      for (int s = 0; s < axis.length; ++s) {
        dq = mul_add(lanes.load(team.rows(key)[first + s]),
                     scores[first][position * axis.length + s], dq);
        dk = mul_add(lanes.load(team.rows(query)[first + s]),
                     scores[first][s * axis.length + position], dk);
      }
      lanes.store(team.rows(d_query)[row], dq * scale);
      lanes.store(team.rows(d_key)[row], dk * scale);
    });
  }
};

}  // namespace lockstep::kernels
