#pragma once

// Causal attention with grouped queries, in exact products of blocks. See docs/bf16.md.
//
// Blocks are of 64 rows, counted through the whole batch. A team takes one head of its *own* block,
// while the *other* blocks that it can see go by in turn. It holds their scores in a
// `Team::Blocks`:
//
//   Lane                  a number for each of some own rows: one on a GPU, and 16 on a CPU
//   Scores, Sums          `at[c][r]`: lane r of `kOwn`, at some of the other rows, or some features
//   other(c), kOthers     which other row that is, and how many there are
//   features()            how many a `Sums` has
//   of_own(r, f)          the lane of f(own row); each_own(r, lane, f) calls f(own row, number)
//   largest(x)            over the threads that share a lane's own rows
//   sum(add)              of all other rows, where add(c, sum) adds one: four sums, each of every
//                         fourth pair in turn, which are then added in pairs
//   own(block)            a block as the left operand of `dot`
//   bring(first, second)  readies two other blocks for `dot` and `add_product`
//   dot(own, other, scores)           the dot product of each own row with each other row
//   add_product(scores, other, sums)  rounds the scores to bf16, and adds their product, rounded
//   once store(sums, rows, count)

#include "kernels/math/snap.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

inline constexpr int kBlockRows = 64;

/// One head of one block, in bf16. Rows from `rows` on are zeros.
struct BlockOfHead {
  const Bf16* data;
  int stride;
  int rows;
};

/// What the forward pass leaves to the backward one, for each head of each query.
enum Note : uint8_t { kTop, kInverseSum, kMean, kNoteKinds };

struct CausalInputs {
  // In bf16, on the grids of each block's rows and columns at once. Every product then sees the
  // same numbers, without which the gradients of a query's shares would not cancel.
  Matrix query, key, value, d_out;
  Matrix notes;  // (heads·kNoteKinds, rows in whole blocks)
  int rows, length;
  int group;  // of query heads, which share a head of keys
  int head_width;
  float scale;  // 1/√head_width

  LOCKSTEP_INLINE float* note(int head, Note kind) const {
    return notes.at(head * kNoteKinds + kind);
  }
  LOCKSTEP_INLINE BlockOfHead block(const Matrix& matrix, int first, int head) const {
    return {as_bf16(matrix.at(first)) + head * head_width, 2 * matrix.stride,
            smaller(kBlockRows, rows - first)};
  }
  LOCKSTEP_INLINE int line_start(int row) const { return row - row % length; }
};

/// f(c, r) for the first `count` columns of a `Scores` or a `Sums`.
template <class Blocks, class F>
LOCKSTEP_INLINE void each_held(int count, F f) {
  LOCKSTEP_GPU_UNROLL
  for (int c = 0; c < count; ++c) {
    LOCKSTEP_GPU_UNROLL
    for (int r = 0; r < Blocks::kOwn; ++r) f(c, r);
  }
}

/// f(r, each) for each lane, where each(count, g) calls g(c) for the first `count` columns.
template <class Blocks, class F>
LOCKSTEP_INLINE void each_lane(F f) {
  LOCKSTEP_GPU_UNROLL
  for (int r = 0; r < Blocks::kOwn; ++r) {
    f(r, [](int count, auto g) {
      LOCKSTEP_GPU_UNROLL
      for (int c = 0; c < count; ++c) g(c);
    });
  }
}

/// Turns dot products into exponents of two, and into −∞ where the query cannot see the key.
template <bool kOwnKeys, class Blocks>
LOCKSTEP_INLINE void scale_and_mask(const Blocks& blocks, const CausalInputs& in, int own,
                                    int other, typename Blocks::Scores& scores) {
  using Lane = typename Blocks::Lane;
  const float factor = in.scale * 1.44269502F;
  each_held<Blocks>(Blocks::kOthers,
                    [&](int c, int r) { scores.at[c][r] = scores.at[c][r] * factor; });
  const int query = kOwnKeys ? other : own;
  const int key = kOwnKeys ? own : other;
  if (key < query && key >= in.line_start(query + kBlockRows - 1)) return;
  each_lane<Blocks>([&](int r, auto each) {
    // The first and the last that it meets, counted from the other block's first row.
    const Lane first = blocks.of_own(r, [&](int i) {
      return static_cast<float>((kOwnKeys ? own + i : in.line_start(own + i)) - other);
    });
    const Lane last = blocks.of_own(r, [&](int i) {
      return static_cast<float>((kOwnKeys ? in.line_start(own + i) + in.length - 1 : own + i) -
                                other);
    });
    each(Blocks::kOthers, [&](int c) {
      const Lane row = static_cast<float>(blocks.other(c));
      const Lane hidden = -kInfinity;
      scores.at[c][r] =
          where_less(row, first, hidden, where_less(last, row, hidden, scores.at[c][r]));
    });
  });
}

/// Rounds each own row to its grid.
template <class Blocks>
LOCKSTEP_INLINE void snap_scores(const Blocks& blocks, typename Blocks::Scores& scores) {
  using Lane = typename Blocks::Lane;
  each_lane<Blocks>([&](int r, auto each) {
    const Lane shift = shift_by_length(blocks.sum(
        [&](int c, Lane sum) { return mul_add(scores.at[c][r], scores.at[c][r], sum); }));
    each(Blocks::kOthers, [&](int c) { scores.at[c][r] = snap(scores.at[c][r], shift); });
  });
}

/// A tile is a block of queries, and a part is a head.
struct AttendCausally {
  CausalInputs in;
  Matrix out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Blocks = typename Team::Blocks;
    using Lane = typename Blocks::Lane;
    Blocks blocks(team, in.head_width);
    const int own = team.tile.first_row;
    const int head = team.tile.part;
    const auto query = blocks.own(in.block(in.query, own, head));
    typename Blocks::Sums sums;
    Lane top[Blocks::kOwn];
    Lane total[Blocks::kOwn];
    each_lane<Blocks>([&](int r, auto each) {
      top[r] = -0x1p127F;  // finite, since a block may hide all its keys
      total[r] = 0.0F;
      each(blocks.features(), [&](int d) { sums.at[d][r] = 0.0F; });
    });
    for (int other = in.line_start(own) & -kBlockRows; other <= own; other += kBlockRows) {
      BlockOfHead key = in.block(in.key, other, head / in.group);
      BlockOfHead value = in.block(in.value, other, head / in.group);
      blocks.bring(key, value);
      typename Blocks::Scores shares;
      blocks.dot(query, key, shares);
      scale_and_mask<false>(blocks, in, own, other, shares);
      each_lane<Blocks>([&](int r, auto each) {
        Lane most = top[r];
        each(Blocks::kOthers,
             [&](int c) { most = where_less(most, shares.at[c][r], shares.at[c][r], most); });
        most = blocks.largest(most);
        each(Blocks::kOthers, [&](int c) { shares.at[c][r] = rough_exp2(shares.at[c][r] - most); });
        const Lane kept = rough_exp2(top[r] - most);
        each(blocks.features(), [&](int d) { sums.at[d][r] = sums.at[d][r] * kept; });
        total[r] = total[r] * kept;
        top[r] = most;
      });
      snap_scores(blocks, shares);
      each_held<Blocks>(1, [&](int /*c*/, int r) {
        total[r] = total[r] + blocks.sum([&](int c, Lane sum) { return sum + shares.at[c][r]; });
      });
      blocks.add_product(shares, value, sums);
    }
    each_lane<Blocks>([&](int r, auto each) {
      const Lane inverse = Lane(1.0F) / total[r];
      each(blocks.features(), [&](int d) { sums.at[d][r] = sums.at[d][r] * inverse; });
      blocks.each_own(r, top[r], [&](int i, float x) { in.note(head, kTop)[own + i] = x; });
      blocks.each_own(r, inverse, [&](int i, float x) {
        // Queries past the last row then have no share in any key.
        in.note(head, kInverseSum)[own + i] = i < team.tile.rows ? x : 0.0F;
        in.note(head, kMean)[own + i] = 0.0F;
      });
    });
    blocks.store(sums, team.rows(out).from_column(head * in.head_width), team.tile.rows);
  }
};

/// `kMean` is the mean of the shares' gradients, weighted by the shares: out·d_out.
struct CausalMeans {
  Matrix out, d_out, notes;  // `d_out` is snapped
  int heads, head_width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each(team.tile.rows, heads, [&](int row, int head) {
      const float* const outputs = team.rows(out).at(row) + head * head_width;
      const Bf16* const gradients = as_bf16(team.rows(d_out).at(row)) + head * head_width;
      typename Team::Vec sum = 0.0F;
      team.across(head_width, [&](auto lanes) {
        sum = mul_add(lanes.load(outputs), lanes.load(gradients), sum);
      });
      team.store_once(notes.at(head * kNoteKinds + kMean) + team.tile.first_row + row,
                      team.sum_lanes(sum));
    });
  }
};

/// The gradient of a block of queries, or those of a block of keys and values. Each computes the
/// shares anew, so that no two teams add to one gradient. A key takes its query heads in turn.
template <bool kOwnKeys>
struct AttendCausallyBackward {
  CausalInputs in;
  Matrix d_own, d_value;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Blocks = typename Team::Blocks;
    using Lane = typename Blocks::Lane;
    Blocks blocks(team, in.head_width);
    const int own = team.tile.first_row;
    const int head = team.tile.part;
    const auto scoring = blocks.own(in.block(kOwnKeys ? in.key : in.query, own, head));
    const auto mixing = blocks.own(in.block(kOwnKeys ? in.value : in.d_out, own, head));
    typename Blocks::Sums sums;
    typename Blocks::Sums value_sums;
    each_held<Blocks>(blocks.features(), [&](int d, int r) {
      sums.at[d][r] = 0.0F;
      if constexpr (kOwnKeys) value_sums.at[d][r] = 0.0F;
    });
    Lane own_notes[kNoteKinds][Blocks::kOwn];
    if constexpr (!kOwnKeys) {
      each_held<Blocks>(kNoteKinds, [&](int kind, int r) {
        own_notes[kind][r] = blocks.of_own(
            r, [&](int i) { return in.note(head, static_cast<Note>(kind))[own + i]; });
      });
    }

    const auto meet = [&](int other, int other_head) {
      BlockOfHead scored = in.block(kOwnKeys ? in.query : in.key, other, other_head);
      BlockOfHead mixed = in.block(kOwnKeys ? in.d_out : in.value, other, other_head);
      blocks.bring(scored, mixed);
      typename Blocks::Scores shares;
      typename Blocks::Scores slopes;
      blocks.dot(scoring, scored, shares);
      blocks.dot(mixing, mixed, slopes);
      scale_and_mask<kOwnKeys>(blocks, in, own, other, shares);
      each_held<Blocks>(Blocks::kOthers, [&](int c, int r) {
        const auto note = [&](Note kind) -> Lane {
          if constexpr (kOwnKeys) {
            return in.note(other_head, kind)[other + blocks.other(c)];
          } else {
            return own_notes[kind][r];
          }
        };
        shares.at[c][r] = rough_exp2(shares.at[c][r] - note(kTop)) * note(kInverseSum);
        slopes.at[c][r] = shares.at[c][r] * (slopes.at[c][r] - note(kMean));
      });
      snap_scores(blocks, slopes);
      blocks.add_product(slopes, scored, sums);
      if constexpr (kOwnKeys) {
        snap_scores(blocks, shares);
        blocks.add_product(shares, mixed, value_sums);
      }
    };
    const int first = kOwnKeys ? own : in.line_start(own) & -kBlockRows;
    const int end = kOwnKeys ? in.line_start(own + team.tile.rows - 1) + in.length : own + 1;
    for (int i = 0; i < (kOwnKeys ? in.group : 1); ++i) {
      for (int other = first; other < end; other += kBlockRows) {
        meet(other, kOwnKeys ? head * in.group + i : head / in.group);
      }
    }

    each_held<Blocks>(blocks.features(),
                      [&](int d, int r) { sums.at[d][r] = sums.at[d][r] * in.scale; });
    const int column = head * in.head_width;
    blocks.store(sums, team.rows(d_own).from_column(column), team.tile.rows);
    if constexpr (kOwnKeys) {
      blocks.store(value_sums, team.rows(d_value).from_column(column), team.tile.rows);
    }
  }
};

}  // namespace lockstep::kernels
