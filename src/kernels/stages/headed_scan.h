#pragma once

// What the Mamba-2 and Mamba-3 scans add to `DecayedSum`: each position's own term,
// (now·(query·key) + skip)·value, and the gradients of the per-head scalars.

#include "kernels/stages/decayed_sum.h"

namespace lockstep::kernels {

/// decay = exp(−rate).
struct DecayFromRate {
  Matrix rate, decay;
  int heads;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_vector(team.tile.rows, heads, [&](int row, auto lanes) {
      lanes.store(team.rows(decay)[row], exp(-lanes.load(team.rows(rate)[row])));
    });
  }
};

struct OwnTermInputs {
  HeadMatrix query, key;
  Matrix value;  // (rows, heads·value_width)
  Matrix now;    // (rows, heads)
  const float* skip;
  int heads, key_width, value_width;
};

/// out = earlier + the own term.
struct OwnTerm {
  OwnTermInputs in;
  Matrix earlier, out;
  Matrix match;  // (rows, heads): query·key, saved

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows q = team.rows(in.query.matrix);
    const Rows k = team.rows(in.key.matrix);
    team.each(team.tile.rows, in.heads, [&](int row, int head) {
      const int column = head * in.value_width;
      const float product = dot(team, q[row] + head * in.query.head_stride,
                                k[row] + head * in.key.head_stride, in.key_width);
      const float gain = team.rows(in.now)[row][head] * product + in.skip[head];
      team.store_once(team.rows(match)[row] + head, product);
      team.across(in.value_width, [&](auto lanes) {
        lanes.store(team.rows(out)[row] + column,
                    mul_add(lanes.load(team.rows(in.value)[row] + column), gain,
                            lanes.load(team.rows(earlier)[row] + column)));
      });
    });
  }
};

struct OwnTermBackward {
  OwnTermInputs in;
  Matrix weight, match, d_out;
  Matrix raw_query, raw_key, raw_value;  // per head, from `DecayedSum`; the last two lack `weight`
  Matrix d_query, d_key, d_value, d_weight, d_now, d_rate;
  Matrix skip_terms;  // (rows, heads): d_out·value
  int length;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    scalars_and_values(team);
    team.sync();
    queries_and_keys(team);
    // d_rate holds what flows through each position. A rate acts on every pair that straddles it.
    const Rows flows = team.rows(d_rate);
    team.each_vector(small_quotient(team.tile.rows, length), in.heads, [&](int line, auto lanes) {
      typename Team::Vec straddling = 0.0F;
      for (int row = line * length; row < (line + 1) * length; ++row) {
        const auto flow = lanes.load(flows[row]);
        lanes.store(flows[row], straddling);
        straddling = straddling + flow;
      }
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void scalars_and_values(Team& team) const {
    team.each(team.tile.rows, in.heads, [&](int row, int head) {
      const float* dy = team.rows(d_out)[row] + head * in.value_width;
      const float* v = team.rows(in.value)[row] + head * in.value_width;
      const float* raw_v = team.rows(raw_value)[row] + head * in.value_width;
      const float share = team.rows(weight)[row][head];
      const float product = team.rows(match)[row][head];
      const float gain = team.rows(in.now)[row][head] * product + in.skip[head];
      const float d_gain = dot(team, dy, v, in.value_width);
      const float sent = dot(team, v, raw_v, in.value_width);
      const float received =
          dot(team, team.rows(in.query.matrix)[row] + head * in.query.head_stride,
              team.rows(raw_query)[row] + head * in.key_width, in.key_width);
      team.across(in.value_width, [&](auto lanes) {
        lanes.store(team.rows(d_value)[row] + head * in.value_width,
                    mul_add(lanes.load(dy), gain, lanes.load(raw_v) * share));
      });
      team.store_once(team.rows(skip_terms)[row] + head, d_gain);
      team.store_once(team.rows(d_now)[row] + head, d_gain * product);
      team.store_once(team.rows(d_weight)[row] + head, sent);
      team.store_once(team.rows(d_rate)[row] + head, received - share * sent);
    });
  }

  /// Heads that share a query and a key add up their gradients.
  template <class Team>
  LOCKSTEP_INLINE void queries_and_keys(Team& team) const {
    using Vec = typename Team::Vec;
    const int sharing = in.query.head_stride == 0 ? in.heads : 1;
    const int groups = in.heads / sharing;
    team.each(team.tile.rows, groups, [&](int row, int group) {
      const int column = group * in.key_width;
      team.across(in.key_width, [&](auto lanes) {
        const Vec q = lanes.load(team.rows(in.query.matrix)[row] + column);
        const Vec k = lanes.load(team.rows(in.key.matrix)[row] + column);
        Vec dq = 0.0F;
        Vec dk = 0.0F;
        for (int head = group; head < group + sharing; ++head) {
          const float d_match = team.rows(skip_terms)[row][head] * team.rows(in.now)[row][head];
          dq =
              mul_add(k, d_match, dq + lanes.load(team.rows(raw_query)[row] + head * in.key_width));
          dk = mul_add(lanes.load(team.rows(raw_key)[row] + head * in.key_width),
                       team.rows(weight)[row][head], mul_add(q, d_match, dk));
        }
        lanes.store(team.rows(d_query)[row] + column, dq);
        lanes.store(team.rows(d_key)[row] + column, dk);
      });
    });
  }
};

}  // namespace lockstep::kernels
