#pragma once

// What the stages of attention in bf16 share. See docs/contributing/bf16.md.
//
// A block is one head of 64 rows, counted through the whole batch. A team has its *own* block,
// while *other* blocks go by in turn. It holds numbers of its own rows in a `Team::Blocks`:
//
//   Lane                  a number for each of some own rows: one on a GPU, and 16 on a CPU
//   Scores, Sums          `at[c][r]`: lane r of `kOwn`, at some of the other rows, or some features
//   other(c), kOthers     which other row or feature that is, and how many of a `Scores` there are
//   features()            how many a `Sums` has
//   of_own(r, f)          the lane of f(own row), and `own_row(r)` that of the rows themselves
//   load(r, numbers)      the lane of numbers[own row]
//   each_own(r, lane, f)  f(own row, number) of a lane that threads share, and `each_number` of one
//                         of a `Sums`
//   gather(lanes)         the 64 numbers, for all the team
//   largest(x)            over the threads that share a lane's own rows
//   sum(count, add)       of a row's columns, where add(c, sum) adds one: four sums, each of every
//                         fourth pair in turn, which are then added in pairs
//   own(snapped)          a snapped block as the left operand of `dot`
//   pass_by(count, pair, f)   f(i, pair(i)) for each i in turn, with the blocks brought near
//   dot(own, other, scores)   the dot product of each own row with each other row
//   product(scores, other, take)   rounds the scores to bf16; take(c, r, their exact product)
//   load(block), store(sums, block)   of plain rows
//   store_snapped(sums, to)           in the order in which this device multiplies

#include "kernels/math/snap.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

inline constexpr int kBlockRows = 64;

struct Block {
  Bf16* data;
  int stride;  // in numbers
};

/// What is noted of each query, right after its snapped block.
struct QueryNote {
  float start;  // of the `RoughExp` that gives its shares
  float mean;   // of the shares' gradients, weighted by the shares: out·d_out
};

/// Two snapped blocks, and the notes of the first, if it has any.
struct BlockPair {
  const Bf16* first;
  const Bf16* second;
  const QueryNote* notes;
};

/// Blocks on their grids, each in a row of its own.
struct SnappedHeads {
  Bf16Matrix blocks;
  int heads, head_width;

  static constexpr int row_numbers(int head_width) {
    return kBlockRows * (head_width + static_cast<int>(sizeof(QueryNote) / sizeof(Bf16)));
  }
  LOCKSTEP_INLINE Bf16* at(int first_row, int head) const {
    return blocks.at(static_cast<int>(first_row / unsigned{kBlockRows}) * heads + head);
  }
  LOCKSTEP_INLINE QueryNote* notes(int first_row, int head) const {
    return reinterpret_cast<QueryNote*>(at(first_row, head) + kBlockRows * head_width);
  }
};

/// f(c, r) for the first `count` columns of a `Scores` or a `Sums`.
template <class Blocks, class F>
LOCKSTEP_INLINE void each_held(int count, F f) {
  LOCKSTEP_GPU_UNROLL
  for (int c = 0; c < count; ++c) unrolled<Blocks::kOwn>([&](int r) { f(c, r); });
}

/// f(r, each) for each lane, where each(count, g) calls g(c) for the first `count` columns.
template <class Blocks, class F>
LOCKSTEP_INLINE void each_lane(F f) {
  unrolled<Blocks::kOwn>([&](int r) {
    f(r, [](int count, auto g) {
      LOCKSTEP_GPU_UNROLL
      for (int c = 0; c < count; ++c) g(c);
    });
  });
}

/// Columns that are cut into heads: those of one matrix of bf16, whose rows are padded to whole
/// blocks, or else of up to three of fp32 in turn, which are rounded to bf16 both ways.
struct Heads {
  Bf16Matrix numbers;
  Matrix floats[3];
  int head_width;
  int heads_each, rows;  // of the floats

  LOCKSTEP_INLINE bool present() const { return head_width > 0; }
  LOCKSTEP_INLINE Block at(int first_row, int head) const {
    return {numbers.at(first_row) + head * head_width, 2 * numbers.stride};
  }
  LOCKSTEP_INLINE Rows floats_at(int first_row, int head) const {
    const Matrix& matrix = floats[head / heads_each];
    return {matrix.at(first_row) + head % heads_each * head_width, matrix.stride};
  }

  /// Rows past the last are undefined, but finite if the others are.
  template <class Blocks>
  LOCKSTEP_INLINE typename Blocks::Sums load(Blocks& blocks, int first_row, int head) const {
    if (numbers.present()) return blocks.load(at(first_row, head));
    const Rows from = floats_at(first_row, head);
    typename Blocks::Sums x;
    each_held<Blocks>(blocks.features(), [&](int c, int r) {
      x.at[c][r] = round_to_bf16(blocks.of_own(
          r, [&](int i) { return from[smaller(i, rows - first_row - 1)][blocks.other(c)]; }));
    });
    return x;
  }

  template <class Blocks>
  LOCKSTEP_INLINE void store(const Blocks& blocks, const typename Blocks::Sums& x, int first_row,
                             int head) const {
    if (numbers.present()) return blocks.store(x, at(first_row, head));
    const Rows to = floats_at(first_row, head);
    each_held<Blocks>(blocks.features(), [&](int c, int r) {
      blocks.each_number(r, round_to_bf16(x.at[c][r]) + 0.0F, [&](int i, float number) {
        if (i < rows - first_row) to[i][blocks.other(c)] = number;
      });
    });
  }
};

/// Rotary positions, unless the length is 0.
struct Circle {
  Matrix points;  // (head_width, length + kBlockRows): cosines, then sines; the positions wrap
  int length;

  /// Turns features i and i + half by their position's angle, or with a `direction` of −1, back.
  template <class Blocks>
  LOCKSTEP_INLINE void turn(const Blocks& blocks, int first_row, float direction,
                            typename Blocks::Sums& x) const {
    const int half = blocks.features() / 2;
    const int position = first_row % length;
    each_held<Blocks>(half, [&](int c, int r) {
      const auto cos = blocks.load(r, points.at(blocks.other(c)) + position);
      const auto sin = blocks.load(r, points.at(blocks.other(c + half)) + position) * direction;
      const auto first = x.at[c][r];
      x.at[c][r] = mul_add(first, cos, -(x.at[c + half][r] * sin));
      x.at[c + half][r] = mul_add(first, sin, x.at[c + half][r] * cos);
    });
  }
};

/// Turns the first heads, and rounds each block to one grid for its rows and its columns. Every
/// product then sees the same numbers, without which a query's gradients would not cancel.
/// A tile is a block's rows, and a part is a head.
struct SnapBlocks {
  Heads in;
  SnappedHeads out;
  Circle circle;
  int rows, turned_heads;
  // If `in` is the gradient of `attended`, the means go in the notes of `queries`.
  Heads attended;
  SnappedHeads queries;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Blocks = typename Team::Blocks;
    using Lane = typename Blocks::Lane;
    Blocks blocks(team, in.head_width);
    const int first = team.tile.first_row;
    const int head = team.tile.part;
    const int features = blocks.features();
    auto x = in.load(blocks, first, head);
    if (head < turned_heads) circle.turn(blocks, first, 1.0F, x);
    Lane lengths[Blocks::kOwn];
    Lane peaks[Blocks::kOwn];
    each_lane<Blocks>([&](int r, auto each) {
      const Lane count = static_cast<float>(rows - first);
      Lane peak = 0.0F;
      each(features, [&](int c) {
        x.at[c][r] = where_less(blocks.own_row(r), count, x.at[c][r], Lane(0.0F));
        peak = greater_of(peak, x.at[c][r] * x.at[c][r]);
      });
      lengths[r] = blocks.sum(
          features, [&](int c, Lane sum) { return mul_add(x.at[c][r], x.at[c][r], sum); });
      peaks[r] = mul_add(lengths[r], 0.0F, blocks.largest(peak));  // NaN, if the row has one
    });
    // No column is longer than one made of each row's largest number.
    float of_columns = 0.0F;
    float of_rows = 0.0F;
    const float* gathered = blocks.gather(peaks);
    unrolled<kBlockRows>([&](int i) { of_columns = of_columns + gathered[i]; });
    gathered = blocks.gather(lengths);
    unrolled<kBlockRows>([&](int i) { of_rows = greater_of(of_rows, gathered[i]); });
    const float shift = shift_by_length(where_less(of_columns, of_rows, of_rows, of_columns));
    each_held<Blocks>(features, [&](int c, int r) { x.at[c][r] = snap(x.at[c][r], shift); });
    blocks.store_snapped(x, out.at(first, head));
    if (!attended.present()) return;

    const auto y = attended.load(blocks, first, head);
    unrolled<Blocks::kOwn>([&](int r) {
      const Lane mean = blocks.sum(features, [&](int c, Lane sum) {
        return mul_add(round_to_bf16(x.at[c][r]), y.at[c][r], sum);
      });
      blocks.each_own(r, mean, [&](int i, float of) { queries.notes(first, head)[i].mean = of; });
    });
  }
};

}  // namespace lockstep::kernels
