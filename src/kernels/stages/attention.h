#pragma once

// Softmax attention within lines, in memory linear in their length: scores are recomputed, never
// stored. Lanes are consecutive positions of one head, and the other positions pass by in turn.

#include "kernels/math/elementary.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

inline constexpr int kNarrowHead = 8;  // the only width that `Kernel::kNarrow` takes
inline constexpr int kWidestHead = 128;
inline constexpr int kFastHeads[] = {8, 16, 32};  // those of `Kernel::kAttention`
inline constexpr int kWarpPositions = 32;         // of one head, that a warp takes at a time

/// The widths of head that a team has code for. `kWidestHead` serves any.
template <int... kCapacities>
struct HeadCapacities {};

/// One head's features at the lanes' positions. `kCapacity` is the head's width, or `kWidestHead`.
template <class Team, int kCapacity>
struct HeadBlock {
  using Vec = typename Team::Vec;
  Vec feature[kCapacity];
  int any_width;

  LOCKSTEP_INLINE int width() const { return kCapacity == kWidestHead ? any_width : kCapacity; }

  LOCKSTEP_INLINE explicit HeadBlock(int head_width) : any_width(head_width) {
    LOCKSTEP_UNROLL
    for (int d = 0, end = width(); d < end; ++d) feature[d] = 0.0F;
  }
  LOCKSTEP_INLINE HeadBlock(typename Team::Lanes positions, Rows rows, int head_width)
      : any_width(head_width) {
    positions.load_transposed(rows, width(), feature);
  }

  /// With each of `kCount` rows from `first` on.
  template <int kCount, class Others>
  LOCKSTEP_INLINE void dot(Others others, int first, Vec (&sum)[kCount]) const {
    LOCKSTEP_UNROLL
    for (int j = 0; j < kCount; ++j) sum[j] = -0.0F;  // which leaves the first product as it is
    LOCKSTEP_UNROLL
    for (int d = 0, end = width(); d < end; ++d) {
      LOCKSTEP_UNROLL
      for (int j = 0; j < kCount; ++j) sum[j] = mul_add(feature[d], others[first + j][d], sum[j]);
    }
  }
  template <int kCount, class Others>
  LOCKSTEP_INLINE void add(const Vec (&share)[kCount], Others others, int first) {
    forget_loads(others);
    LOCKSTEP_UNROLL
    for (int d = 0, end = width(); d < end; ++d) {
      Vec sum = feature[d];
      LOCKSTEP_UNROLL
      for (int j = 0; j < kCount; ++j) sum = mul_add(share[j], others[first + j][d], sum);
      feature[d] = sum;
    }
  }
  LOCKSTEP_INLINE void scale_and_store(Vec scale, typename Team::Lanes positions, Rows rows) {
    LOCKSTEP_UNROLL
    for (int d = 0, end = width(); d < end; ++d) feature[d] = feature[d] * scale;
    positions.store_transposed(rows, width(), feature);
  }
};

struct AttentionInputs {
  /// What is noted of each query and head: the largest score, 1/Σ exp, and in the backward pass
  /// d_out·out, the mean gradient of its shares.
  enum Note { kTop, kInverse, kMean };

  Matrix query, key, value;  // (rows, heads·head_width)
  Matrix notes;              // (rows, heads·Passing::kNotes)
  int heads, head_width, length;
  float scale;
};

/// An item of work: some positions of one line and head.
template <class Team, int kCapacity>
struct AttentionItem {
  using Vec = typename Team::Vec;
  using Block = HeadBlock<Team, kCapacity>;
  /// Rows taken at once: their sums hide each other's latency, and share the loads of a block.
  static constexpr int kAtOnce = Team::kRegisters >= 8 * kCapacity ? 8 : 4;

  const Team& team;
  typename Team::Lanes positions;
  int line, length, head, width;

  LOCKSTEP_INLINE Rows features(const Matrix& matrix) const {
    return team.rows(matrix).from_row(line).from_column(head * width);
  }
  LOCKSTEP_INLINE Rows notes(const Matrix& matrix) const {
    return team.rows(matrix).from_row(line).from_column(head * Passing::kNotes);
  }
  LOCKSTEP_INLINE Block load(const Matrix& matrix) const {
    return {positions, features(matrix), width};
  }

  /// Calls f(first, second, notes, row, room) for the line's rows in turn, a few at a time.
  /// `room` is an array with a vector for each of those rows.
  template <class F>
  LOCKSTEP_INLINE void each_other(Passing passing, F f) const {
    team.template pass_by<kCapacity>(
        passing, length, width, [&](auto first, auto second, auto noted, int rows) {
          int row = 0;
          LOCKSTEP_NO_UNROLL
          for (Vec room[kAtOnce]; row + kAtOnce <= rows; row += kAtOnce) {
            f(first, second, noted, row, room);
          }
          LOCKSTEP_NO_UNROLL
          for (Vec room[1]; row < rows; ++row) f(first, second, noted, row, room);
        });
  }
};

/// Calls f<capacity>(width), with the team's capacity that equals the width, or else its last.
template <int kCapacity, int... kLater, class F>
LOCKSTEP_INLINE void with_capacity(HeadCapacities<kCapacity, kLater...> /*all*/, int width, F f) {
  if constexpr (sizeof...(kLater) > 0) {
    if (width != kCapacity) return with_capacity(HeadCapacities<kLater...>{}, width, f);
  }
  f.template operator()<kCapacity>(kCapacity == kWidestHead ? width : kCapacity);
}

/// Calls f(item, role) for this team's part of the items of its lines, in each of `roles` roles.
template <class Team, class F>
LOCKSTEP_INLINE void each_attention_item(const Team& team, const AttentionInputs& in, int roles,
                                         F f) {
  const int blocks = ceil_div(in.length, Team::kColumns);
  const int in_each_role = small_quotient(team.tile.rows, in.length) * in.heads * blocks;
  const int items = roles * in_each_role;
  const Span own = piece(team.tile.part, ceil_div(items, team.tile.parts), items);
  team.each(own.count, [&](int i) {
    const int role = own.first + i < in_each_role ? 0 : 1;
    const int item = own.first + i - role * in_each_role;
    const int line_and_head = blocks == 1 ? item : item / blocks;
    const int line = line_and_head / in.heads;
    const auto positions = team.lanes((item - line_and_head * blocks) * Team::kColumns, in.length);
    with_capacity(typename Team::Heads{}, in.head_width, [&]<int kCapacity>(int width) {
      f(AttentionItem<Team, kCapacity>{team, positions, line * in.length, in.length,
                                       line_and_head - line * in.heads, width},
        role);
    });
  });
}

struct Attend {
  AttentionInputs in;
  Matrix out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    each_attention_item(team, in, 1, [&](const auto& item, int /*role*/) { attend(item); });
  }

  template <class Item>
  LOCKSTEP_INLINE void attend(const Item& item) const {
    using Vec = typename Item::Vec;
    const auto q = item.load(in.query);
    Vec top = -kInfinity;
    item.each_other({item.features(in.key), {}, {}}, [&](auto k, auto, auto, int s, auto& score) {
      q.dot(k, s, score);
      LOCKSTEP_UNROLL
      for (const Vec& each : score) top = where_less(top, each, each, top);
    });
    typename Item::Block y(item.width);
    Vec total = 0.0F;
    item.each_other({item.features(in.key), item.features(in.value), {}},
                    [&](auto k, auto v, auto, int s, auto& share) {
                      q.dot(k, s, share);
                      LOCKSTEP_UNROLL
                      for (Vec& each : share) {
                        each = exp((each - top) * in.scale);
                        total = total + each;
                      }
                      y.add(share, v, s);
                    });
    const Vec noted[Passing::kNotes] = {top, Vec(1.0F) / total, 0.0F, 0.0F};
    y.scale_and_store(noted[in.kInverse], item.positions, item.features(out));
    item.positions.store_transposed(item.notes(in.notes), Passing::kNotes, noted);
  }
};

/// Notes each query's d_out·out, for `AttendBackward`.
struct AttendMean {
  Matrix out, d_out, notes;
  int heads, head_width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_scalar(team.tile.rows, heads, [&](int row, int head) {
      const float* y = team.rows(out)[row] + head * head_width;
      const float* dy = team.rows(d_out)[row] + head * head_width;
      float mean = 0.0F;
      LOCKSTEP_PIPELINE
      for (int d = 0; d < head_width; ++d) mean = mul_add(dy[d], y[d], mean);
      team.rows(notes)[row][head * Passing::kNotes + AttentionInputs::kMean] = mean;
    });
  }
};

/// Each position is in two items, as a key and as a query.
struct AttendBackward {
  AttentionInputs in;
  Matrix d_out, d_query, d_key, d_value;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    each_attention_item(team, in, 2, [&](const auto& item, int role) {
      role == 0 ? as_keys(item) : as_queries(item);
    });
  }

  template <class Item>
  LOCKSTEP_INLINE void as_queries(const Item& item) const {
    using Vec = typename Item::Vec;
    Vec noted[Passing::kNotes];
    item.positions.load_transposed(item.notes(in.notes), Passing::kNotes, noted);
    const auto dy = item.load(d_out);
    const auto q = item.load(in.query);
    typename Item::Block dq(item.width);
    item.each_other({item.features(in.key), item.features(in.value), {}},
                    [&]<int kCount>(auto k, auto v, auto, int s, Vec(&pull)[kCount]) {
                      Vec score[kCount];
                      dy.dot(v, s, pull);
                      q.dot(k, s, score);
                      LOCKSTEP_UNROLL
                      for (int j = 0; j < kCount; ++j) {
                        pull[j] = exp((score[j] - noted[in.kTop]) * in.scale) *
                                  (pull[j] - noted[in.kMean]);
                      }
                      dq.add(pull, k, s);
                    });
    dq.scale_and_store(noted[in.kInverse] * in.scale, item.positions, item.features(d_query));
  }

  template <class Item>
  LOCKSTEP_INLINE void as_keys(const Item& item) const {
    using Vec = typename Item::Vec;
    const auto k = item.load(in.key);
    const auto v = item.load(in.value);
    typename Item::Block dk(item.width);
    typename Item::Block dv(item.width);
    item.each_other({item.features(in.query), item.features(d_out), item.notes(in.notes)},
                    [&]<int kCount>(auto q, auto dy, auto notes, int t, Vec(&share)[kCount]) {
                      Vec pull[kCount];
                      k.dot(q, t, share);
                      v.dot(dy, t, pull);
                      LOCKSTEP_UNROLL
                      for (int j = 0; j < kCount; ++j) {
                        const float* noted = notes[t + j];
                        share[j] = exp((share[j] - noted[in.kTop]) * in.scale) * noted[in.kInverse];
                        pull[j] = share[j] * (pull[j] - noted[in.kMean]);
                      }
                      dk.add(pull, q, t);
                      dv.add(share, dy, t);
                    });
    dk.scale_and_store(in.scale, item.positions, item.features(d_key));
    dv.scale_and_store(1.0F, item.positions, item.features(d_value));
  }
};

}  // namespace lockstep::kernels
