#pragma once

// Gradient clipping and AdamW over flat buffers. Rows of a tile are elements.

#include "kernels/tile.h"

namespace lockstep::kernels {

/// out[tile] = the sum of a tile's elements, or of their squares.
struct BlockSum {
  static constexpr int kBlock = kLanes * kLanes * kLanes;

  const float* in;  // padded with zeros to whole blocks
  float* scratch;   // 256 a block
  float* out;
  bool squares;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    constexpr int kRow = kLanes * kLanes;
    float* columns = scratch + team.tile.index * kRow;
    team.each_vector(1, kRow, [&](int /*row*/, auto lanes) {
      typename Team::Vec sum = 0.0F;
      LOCKSTEP_UNROLL
      for (int row = 0; row < kLanes; ++row) {
        const auto x = lanes.load(in + team.tile.first_row + row * kRow);
        sum = squares ? mul_add(x, x, sum) : sum + x;
      }
      lanes.store(columns, sum);
    });
    team.sync();
    team.each(1, [&](int /*item*/) {
      const auto sum = team.lanes(0, kLanes).sum_rows({columns, kLanes}, kLanes);
      team.store_once(out + team.tile.index, team.sum_lanes(sum));
    });
  }
};

/// What changes from step to step. The host computes these in double, without libm.
struct StepScalars {
  float rate_factor;        // the schedule
  float first_correction;   // 1 / (1 − β₁ᵗ)
  float second_correction;  // 1 / √(1 − β₂ᵗ)
};

struct AdamW {
  /// Vectors that an item loads before it stores any, to keep a GPU's memory busy.
  static constexpr int kBatch = 4;
  /// The most partial sums that a tile adds up for itself, which saves a launch.
  static constexpr int kMostSums = 64;

  float* weights;  // these four are padded with zeros to whole batches
  const float* gradients;
  float* first_moments;
  float* second_moments;
  const float* square_sums;
  const StepScalars* scalars;
  int square_sum_count;
  float rate, weight_decay, one_less_beta1, beta2, one_less_beta2, epsilon, clip_epsilon;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    Vec squares = 0.0F;
    team.across(square_sum_count, [&](auto lanes) { squares = squares + lanes.load(square_sums); });
    const float unclipped = 1.0F / (square_root(team.sum_lanes(squares)) + clip_epsilon);
    const float clip = where_less(1.0F, unclipped, 1.0F, unclipped);
    const StepScalars step = *scalars;
    const float shrink = rate * step.rate_factor * weight_decay;
    const float stride = rate * step.rate_factor * step.first_correction;
    const auto lanes = team.lanes(0, kLanes);
    team.each(team.tile.rows / (kBatch * kLanes), [&](int item) {
      const int first = team.tile.first_row + item * kBatch * kLanes;
      Vec w[kBatch];
      Vec g[kBatch];
      Vec m[kBatch];
      Vec v[kBatch];
      lanes.load_four(weights + first, w);
      lanes.load_four(gradients + first, g);
      lanes.load_four(first_moments + first, m);
      lanes.load_four(second_moments + first, v);
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const Vec clipped = g[i] * clip;
        m[i] = mul_add(clipped - m[i], one_less_beta1, m[i]);
        v[i] = mul_add(clipped * clipped, one_less_beta2, v[i] * beta2);
        const Vec direction = m[i] / mul_add(square_root(v[i]), step.second_correction, epsilon);
        w[i] = mul_add(direction, -stride, mul_add(w[i], -shrink, w[i]));
      }
      lanes.store_four(weights + first, w);
      lanes.store_four(first_moments + first, m);
      lanes.store_four(second_moments + first, v);
    });
  }
};

}  // namespace lockstep::kernels
