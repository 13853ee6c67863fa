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
/// With a `gain`, it adds the position's own term, gain[t] · value[t].
///
/// Reversed, s runs over the positions after t. The scan's three gradients are this same sum with
/// the roles exchanged, so no state is ever stored.
struct DecayedSum {
  /// Up to this length, a dot product per pair of positions is cheaper than carrying a state.
  static constexpr int kShortLine = 16;

  HeadMatrix query, key, value;
  Matrix decay, weight;  // (rows, heads); an absent weight is 1
  Matrix gain;           // (rows, heads), or absent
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
        if (gain.present()) {
          sum = mul_add(lanes.load(v[row] + head * value.head_stride), team.rows(gain)[row][head],
                        sum);
        }
        lanes.store(team.rows(out)[row] + head * value_width, sum);
      });
    });
  }

  /// Rows of the state held in registers at once.
  template <class Team>
  static constexpr int kKeyBlock = Team::kRegisters >= 24 ? 16 : 8;

  template <class Team>
  LOCKSTEP_INLINE void by_state(Team& team) const {
    const int lines = small_quotient(team.tile.rows, length);
    team.each_vector(lines * heads, value_width, [&](int item, auto lanes) {
      int block = 0;
      for (; block + kKeyBlock<Team> <= key_width; block += kKeyBlock<Team>) {
        carry_state(team, item / heads, item % heads, lanes, {block, kKeyBlock<Team>});
      }
      if (block < key_width) {
        carry_state(team, item / heads, item % heads, lanes, {block, key_width - block});
      }
    });
  }

  /// Adds the terms of some of the key's features to a line's output.
  template <class Team>
  LOCKSTEP_INLINE void carry_state(const Team& team, int line, int head, typename Team::Lanes lanes,
                                   Span keys) const {
    using Vec = typename Team::Vec;
    constexpr int kMost = kKeyBlock<Team>;
    constexpr int kAhead = 3;  // positions, which cover a trip to a GPU's memory
    const Rows q = team.rows(query.matrix).from_column(head * query.head_stride + keys.first);
    const Rows k = team.rows(key.matrix).from_column(head * key.head_stride + keys.first);
    const Rows v = team.rows(value.matrix).from_column(head * value.head_stride);
    const Rows y = team.rows(out).from_column(head * value_width);
    const Rows decays = team.rows(decay).from_column(head);
    const Rows weights = team.rows(weight).from_column(head);
    const Rows gains = team.rows(gain).from_column(head);
    const bool adds_own = gain.present() && keys.first + keys.count == key_width;
    const int direction = reversed ? -1 : 1;
    const int first = line * length + (reversed ? length - 1 : 0);
    Vec state[kMost];
    LOCKSTEP_UNROLL
    for (Vec& entry : state) entry = 0.0F;

    // Each input is loaded as soon as its last value is spent, a position before it is needed. A
    // compiler may not move a load above the store, and a GPU would wait for each in turn.
    int row = first + direction;
    Vec values = lanes.load(v[first]);
    float share = weight.present() ? *weights[first] : 1.0F;
    float kept = *decays[larger(first, row)];
    auto into = team.template scalars<kMost>(k[first], keys.count);
    auto out_of = team.template scalars<kMost>(q[row], keys.count);
    Vec sum = lanes.load_if(keys.first > 0, y[row]);
    lanes.store(y[first], adds_own ? mul_add(values, *gains[first], Vec(0.0F)) : Vec(0.0F));
    LOCKSTEP_NO_UNROLL
    for (int left = length - 2; left >= 0; --left) {
      if (left >= kAhead) {
        const int later = row + kAhead * direction;
        lanes.load_ahead(v[later]);
        team.lanes(0, keys.count).load_ahead(k[later]);
        team.lanes(0, keys.count).load_ahead(q[later]);
        team.lanes(0, 1).load_ahead(decays[later]);
        if (weight.present()) team.lanes(0, 1).load_ahead(weights[later]);
      }
      const int next = left > 0 ? row + direction : row;
      const Vec drive = values * share;
      const float next_kept = *decays[larger(row, next)];
      const Vec next_sum = lanes.load_if(keys.first > 0, y[next]);
      const float own = adds_own ? *gains[row] : 0.0F;
      values = lanes.load(v[row]);
      share = weight.present() ? *weights[row] : 1.0F;
      LOCKSTEP_UNROLL
      for (int n = 0; n < kMost; ++n) {
        if (n < keys.count) state[n] = mul_add(drive, into[n], state[n]) * kept;
      }
      into = team.template scalars<kMost>(k[row], keys.count);
      LOCKSTEP_UNROLL
      for (int n = 0; n < kMost; ++n) {
        if (n < keys.count) sum = mul_add(state[n], out_of[n], sum);
      }
      out_of = team.template scalars<kMost>(q[next], keys.count);
      lanes.store(y[row], adds_own ? mul_add(values, own, sum) : sum);
      kept = next_kept;
      sum = next_sum;
      row = next;
    }
  }
};

}  // namespace lockstep::kernels
