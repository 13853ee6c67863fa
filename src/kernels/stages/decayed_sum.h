#pragma once

#include "kernels/math/elementary.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// Rows that hold one vector per head, or one for all heads if `head_stride` is 0.
struct HeadMatrix {
  Matrix matrix;
  int head_stride;
};

/// The core of the Mamba-2 and Mamba-3 scans. Per head, over the positions s before t,
///
///     out[t] = Σₛ (query[t]·key[s]) · weight[s] · decay[s+1]…decay[t] · value[s].
///
/// Reversed, s runs over the positions after t. The scan's three gradients are this same sum with
/// the roles exchanged, so no state is ever stored.
struct DecayedSum {
  /// Up to this length, a dot product per pair of positions is cheaper than carrying a state.
  static constexpr int kShortLine = 16;
  /// Rows of the state held in registers at once.
  static constexpr int kKeyBlock = 8;

  HeadMatrix query, key, value;
  Matrix decay, weight;  // (rows, heads); an absent weight is 1
  Matrix pairs;          // (rows, heads·length) scratch, for short lines
  Matrix out;            // (rows, heads·value_width)
  int heads, key_width, value_width, length;
  bool reversed;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    if (length <= kShortLine) {
      by_pairs(team);
    } else {
      by_state(team);
    }
  }

  template <class Team>
  LOCKSTEP_INLINE void by_pairs(Team& team) const {
    const Rows q = team.rows(query.matrix);
    const Rows k = team.rows(key.matrix);
    const Rows v = team.rows(value.matrix);
    const Rows decays = team.rows(decay);
    const Rows weights = team.rows(weight);
    const Rows shares = team.rows(pairs);
    const int direction = reversed ? 1 : -1;
    team.each(team.tile.rows, heads, [&](int row, int head) {
      const int t = small_remainder(row, length);
      float kept = 1.0F;
      for (int gap = 1; gap <= (reversed ? length - 1 - t : t); ++gap) {
        const int other = row + direction * gap;
        kept = kept * decays[reversed ? other : other + 1][head];
        const float match = dot(team, q[row] + head * query.head_stride,
                                k[other] + head * key.head_stride, key_width);
        team.store_once(shares[row] + head * length + gap,
                        match * (weight.present() ? kept * weights[other][head] : kept));
      }
    });
    team.sync();
    team.each(team.tile.rows, heads, [&](int row, int head) {
      const int t = small_remainder(row, length);
      team.across(value_width, [&](auto lanes) {
        typename Team::Vec sum = 0.0F;
        LOCKSTEP_PIPELINE
        for (int gap = 1; gap <= (reversed ? length - 1 - t : t); ++gap) {
          sum = mul_add(lanes.load(v[row + direction * gap] + head * value.head_stride),
                        shares[row][head * length + gap], sum);
        }
        lanes.store(team.rows(out)[row] + head * value_width, sum);
      });
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void by_state(Team& team) const {
    using Vec = typename Team::Vec;
    const Rows decays = team.rows(decay);
    const Rows weights = team.rows(weight);
    const int direction = reversed ? -1 : 1;
    team.each_vector(
        small_quotient(team.tile.rows, length) * heads, value_width, [&](int item, auto lanes) {
          const int head = item % heads;
          const int start = item / heads * length + (reversed ? length - 1 : 0);
          const Rows q = team.rows(query.matrix).from_column(head * query.head_stride);
          const Rows k = team.rows(key.matrix).from_column(head * key.head_stride);
          const Rows v = team.rows(value.matrix).from_column(head * value.head_stride);
          const Rows y = team.rows(out).from_column(head * value_width);
          lanes.store(y[start], Vec(0.0F));
          for (int block = 0; block < key_width; block += kKeyBlock) {
            Vec state[kKeyBlock];
            LOCKSTEP_UNROLL
            for (Vec& entry : state) entry = 0.0F;
            for (int i = 1; i < length; ++i) {
              const int row = start + direction * i;
              const int last = row - direction;
              const float kept = decays[larger(row, last)][head];
              const Vec drive =
                  lanes.load(v[last]) * (weight.present() ? weights[last][head] : 1.0F);
              Vec sum = lanes.load_if(block > 0, y[row]);
              LOCKSTEP_UNROLL
              for (int n = 0; n < kKeyBlock; ++n) {
                if (block + n < key_width) {
                  state[n] = mul_add(drive, k[last][block + n], state[n]) * kept;
                  sum = mul_add(state[n], q[row][block + n], sum);
                }
              }
              lanes.store(y[row], sum);
            }
          }
        });
  }
};

}  // namespace lockstep::kernels
