#pragma once

// Softmax attention within lines, in memory linear in their length: scores are recomputed, never
// stored. Lanes are 16 positions of one head, and the other positions pass by one at a time.

#include "kernels/math/elementary.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// One head's features at 16 positions. `kCapacity` is the head's width, or a bound on it.
template <class Team, int kCapacity>
struct HeadBlock {
  using Vec = typename Team::Vec;
  Vec feature[kCapacity];
  int width;

  LOCKSTEP_INLINE explicit HeadBlock(int head_width) : width(head_width) {
    LOCKSTEP_UNROLL
    for (Vec& entry : feature) entry = 0.0F;
  }
  LOCKSTEP_INLINE HeadBlock(typename Team::Lanes positions, Rows rows, int head_width)
      : width(head_width) {
    positions.load_transposed(rows, width, feature);
  }

  LOCKSTEP_INLINE Vec dot(const float* other) const {
    Vec sum = feature[0] * other[0];
    LOCKSTEP_UNROLL
    for (int d = 1; d < kCapacity; ++d) {
      if (d < width) sum = mul_add(feature[d], other[d], sum);
    }
    return sum;
  }
  LOCKSTEP_INLINE void add(Vec share, const float* other) {
    LOCKSTEP_UNROLL
    for (int d = 0; d < kCapacity; ++d) {
      if (d < width) feature[d] = mul_add(share, other[d], feature[d]);
    }
  }
  LOCKSTEP_INLINE void store(typename Team::Lanes positions, Rows rows, Vec scale) const {
    Vec scaled[kCapacity];
    LOCKSTEP_UNROLL
    for (int d = 0; d < kCapacity; ++d) scaled[d] = feature[d] * scale;
    positions.store_transposed(rows, width, scaled);
  }
};

struct AttentionInputs {
  static constexpr int kUsualHead = 8;  // compiled for exactly
  static constexpr int kWidestHead = 32;

  Matrix query, key, value;  // (rows, heads·head_width)
  Matrix softmax;            // (rows, heads·2), saved: the largest score, and 1/Σ exp
  int heads, head_width, length;
  float scale;

  /// Calls `stage.block<capacity>(team, line's first row, head, head width, positions)`.
  /// The tile may begin and end inside lines.
  template <class Team, class Stage>
  LOCKSTEP_INLINE void each_block(Team& team, const Stage& stage) const {
    const int lead = team.tile.first_row % length;
    const int blocks = ceil_div(smaller(length, team.tile.rows), kLanes);
    team.each(ceil_div(lead + team.tile.rows, length) * blocks, heads, [&](int item, int head) {
      const int line = item / blocks * length - lead;
      const int first = larger(line, 0) + item % blocks * kLanes;
      const int end = smaller(line + length, team.tile.rows);
      if (first >= end) return;
      if (head_width == kUsualHead) {
        stage.template block<kUsualHead>(team, line, head, kUsualHead, team.lanes(first, end));
      } else {
        stage.template block<kWidestHead>(team, line, head, head_width, team.lanes(first, end));
      }
    });
  }
};

struct Attend {
  AttentionInputs in;
  Matrix out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    in.each_block(team, *this);
  }

  template <int kCapacity, class Team>
  LOCKSTEP_INLINE void block(Team& team, int line, int head, int width,
                             typename Team::Lanes positions) const {
    using Vec = typename Team::Vec;
    using Block = HeadBlock<Team, kCapacity>;
    const Rows k = team.rows(in.key).from_column(head * width);
    const Rows v = team.rows(in.value).from_column(head * width);
    const Block q(positions, team.rows(in.query).from_column(head * width), width);
    Vec top = -kInfinity;
    LOCKSTEP_PIPELINE
    for (int s = line; s < line + in.length; ++s) {
      const Vec score = q.dot(k[s]);
      top = where_less(top, score, score, top);
    }
    Block y(width);
    Vec total = 0.0F;
    LOCKSTEP_PIPELINE
    for (int s = line; s < line + in.length; ++s) {
      const Vec share = exp((q.dot(k[s]) - top) * in.scale);
      total = total + share;
      y.add(share, v[s]);
    }
    const Vec saved[2] = {top, Vec(1.0F) / total};
    y.store(positions, team.rows(out).from_column(head * width), saved[1]);
    positions.store_transposed(team.rows(in.softmax).from_column(head * 2), 2, saved);
  }
};

struct AttendQueryBackward {
  AttentionInputs in;
  Matrix out, d_out, d_query;
  Matrix baseline;  // (rows, heads): d_out·out, the mean gradient of a query's shares

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    in.each_block(team, *this);
  }

  template <int kCapacity, class Team>
  LOCKSTEP_INLINE void block(Team& team, int line, int head, int width,
                             typename Team::Lanes positions) const {
    using Vec = typename Team::Vec;
    using Block = HeadBlock<Team, kCapacity>;
    const Rows k = team.rows(in.key).from_column(head * width);
    const Rows v = team.rows(in.value).from_column(head * width);
    const Block dy(positions, team.rows(d_out).from_column(head * width), width);
    const Block y(positions, team.rows(out).from_column(head * width), width);
    Vec mean[1] = {0.0F};
    LOCKSTEP_UNROLL
    for (int d = 0; d < kCapacity; ++d) mean[0] = mul_add(dy.feature[d], y.feature[d], mean[0]);
    const Block q(positions, team.rows(in.query).from_column(head * width), width);
    Vec saved[2];
    positions.load_transposed(team.rows(in.softmax).from_column(head * 2), 2, saved);
    Block dq(width);
    LOCKSTEP_PIPELINE
    for (int s = line; s < line + in.length; ++s) {
      dq.add(exp((q.dot(k[s]) - saved[0]) * in.scale) * (dy.dot(v[s]) - mean[0]), k[s]);
    }
    dq.store(positions, team.rows(d_query).from_column(head * width), saved[1] * in.scale);
    positions.store_transposed(team.rows(baseline).from_column(head), 1, mean);
  }
};

struct AttendKeyBackward {
  AttentionInputs in;
  Matrix d_out, baseline, d_key, d_value;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    in.each_block(team, *this);
  }

  template <int kCapacity, class Team>
  LOCKSTEP_INLINE void block(Team& team, int line, int head, int width,
                             typename Team::Lanes positions) const {
    using Vec = typename Team::Vec;
    using Block = HeadBlock<Team, kCapacity>;
    const Rows q = team.rows(in.query).from_column(head * width);
    const Rows dy = team.rows(d_out).from_column(head * width);
    const Rows saved = team.rows(in.softmax).from_column(head * 2);
    const Rows mean = team.rows(baseline).from_column(head);
    const Block k(positions, team.rows(in.key).from_column(head * width), width);
    const Block v(positions, team.rows(in.value).from_column(head * width), width);
    Block dk(width);
    Block dv(width);
    LOCKSTEP_PIPELINE
    for (int t = line; t < line + in.length; ++t) {
      const Vec share = exp((k.dot(q[t]) - saved[t][0]) * in.scale) * saved[t][1];
      dk.add(share * (v.dot(dy[t]) - mean[t][0]), q[t]);
      dv.add(share, dy[t]);
    }
    dk.store(positions, team.rows(d_key).from_column(head * width), in.scale);
    dv.store(positions, team.rows(d_value).from_column(head * width), 1.0F);
  }
};

}  // namespace lockstep::kernels
