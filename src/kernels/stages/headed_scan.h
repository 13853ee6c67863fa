#pragma once

// What the Mamba-2 and Mamba-3 scans add to `DecayedSum`: its scalars for each head, and the
// gradients of those and of each position's own term, gain·value.

#include "kernels/stages/decayed_sum.h"

namespace lockstep::kernels {

struct HeadInputs {
  HeadMatrix query, key;
  Matrix now;  // (rows, heads)
  int heads, key_width;
};

/// decay = exp(−rate), match = query·key, and gain = now·match + skip. All are (rows, heads).
struct HeadScalars {
  HeadInputs in;
  Matrix rate;
  const float* skip;
  Matrix decay, match, gain;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows q = team.rows(in.query.matrix);
    const Rows k = team.rows(in.key.matrix);
    const int sharing = in.query.head_stride == 0 ? in.heads : 1;
    team.each(team.tile.rows, in.heads / sharing, [&](int row, int group) {
      const int column = group * in.key_width;
      const float product = dot(team, q[row] + column, k[row] + column, in.key_width);
      for (int i = 0; i < sharing; ++i) team.store_once(team.rows(match)[row] + group + i, product);
    });
    team.sync();
    team.each_vector(team.tile.rows, in.heads, [&](int row, auto lanes) {
      const auto kept = exp(-lanes.load(team.rows(rate)[row]));
      lanes.store(team.rows(gain)[row],
                  lanes.load(team.rows(in.now)[row]) * lanes.load(team.rows(match)[row]) +
                      lanes.load(skip));
      lanes.store(team.rows(decay)[row], kept);
    });
  }
};

struct OwnTermBackward {
  HeadInputs in;
  Matrix value, weight, match, gain, d_out;
  Matrix raw_query, raw_key, raw_value;  // per head, from `DecayedSum`; the last two lack `weight`
  Matrix d_query, d_key, d_value, d_weight, d_now, d_rate;
  Matrix skip_terms;  // (rows, heads): d_out·value
  int value_width, length;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    scalars_and_values(team);
    team.sync();
    queries_and_keys(team);
    // d_rate holds what flows through each position. A rate acts on every pair that straddles it.
    const Rows flows = team.rows(d_rate);
    team.each_vector(small_quotient(team.tile.rows, length), in.heads, [&](int line, auto lanes) {
      typename Team::Vec straddling = 0.0F;
      for (int row = line * length; row < (line + 1) * length; ++row) lanes.load_ahead(flows[row]);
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
      const Rows dy = team.rows(d_out).from_column(head * value_width);
      const Rows v = team.rows(value).from_column(head * value_width);
      const Rows raw_v = team.rows(raw_value).from_column(head * value_width);
      // All at once: in the loop below, each load waits for the store before it.
      team.across(value_width, [&](auto lanes) {
        lanes.load_ahead(dy[row]);
        lanes.load_ahead(v[row]);
        lanes.load_ahead(raw_v[row]);
      });
      const float share = team.rows(weight)[row][head];
      const float product = team.rows(match)[row][head];
      const float own = team.rows(gain)[row][head];
      const float received =
          dot(team, team.rows(in.query.matrix)[row] + head * in.query.head_stride,
              team.rows(raw_query)[row] + head * in.key_width, in.key_width);
      typename Team::Vec gain_terms = 0.0F;
      typename Team::Vec sent_terms = 0.0F;
      team.across(value_width, [&](auto lanes) {
        const auto gradient = lanes.load(dy[row]);
        const auto values = lanes.load(v[row]);
        const auto raw = lanes.load(raw_v[row]);
        gain_terms = mul_add(gradient, values, gain_terms);
        sent_terms = mul_add(values, raw, sent_terms);
        lanes.store(team.rows(d_value)[row] + head * value_width,
                    mul_add(gradient, own, raw * share));
      });
      const float d_gain = team.sum_lanes(gain_terms);
      const float sent = team.sum_lanes(sent_terms);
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
        LOCKSTEP_PIPELINE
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
