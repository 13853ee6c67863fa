#pragma once

// Attention with grouped queries, in exact products of blocks. A part is a head.

#include "kernels/stages/blocks.h"

namespace lockstep::kernels {

struct BlockInputs {
  SnappedHeads heads;  // those of the queries, then the keys', then the values'
  int rows;            // in whole blocks
  int length, query_heads, key_heads;
  int runs;     // into which the blocks are cut, about one for each line
  float scale;  // 1/√head_width
  bool causal;

  constexpr int tiles() const { return (rows / kBlockRows + runs - 1) / runs * runs; }
  /// The first row of a tile's block, which may be past the last. The busiest blocks come first.
  LOCKSTEP_INLINE int own_row(int tile, bool of_keys) const {
    const int run = tiles() / runs;
    return (tile % runs * run + (of_keys ? tile / runs : run - 1 - tile / runs)) * kBlockRows;
  }
  LOCKSTEP_INLINE int line_start(int row) const { return row - row % length; }
  /// The keys that a block of queries sees, or the queries that see a block of keys.
  LOCKSTEP_INLINE Span blocks_met(int own, bool of_keys) const {
    const int first = of_keys && causal ? own : line_start(own) & -kBlockRows;
    const int end =
        of_keys || !causal ? smaller(line_start(own + kBlockRows - 1) + length, rows) : own + 1;
    return {first, ceil_div(end - first, kBlockRows)};
  }
  /// A function from i to the pair that is i blocks on from this row.
  LOCKSTEP_INLINE auto keys_and_values(int first_row, int query_head) const {
    const Bf16* const keys =
        heads.at(first_row, query_heads + query_head / (query_heads / key_heads));
    const int64_t head = 2 * heads.blocks.stride;
    return [keys, next = heads.heads * head, to_values = key_heads * head](int i) {
      return BlockPair{keys + i * next, keys + i * next + to_values, nullptr};
    };
  }
};

/// Makes a score −∞ where the query cannot see the key.
template <bool kOwnKeys, class Blocks>
class LineMask {
 public:
  using Lane = typename Blocks::Lane;

  LOCKSTEP_INLINE LineMask(const Blocks& blocks, const BlockInputs& in, int own)
      : blocks_(blocks),
        length_(in.length),
        own_(own),
        causal_(in.causal),
        first_whole_(in.line_start(own + kBlockRows - 1)),
        last_whole_(in.line_start(own) + in.length - kBlockRows) {}

  LOCKSTEP_INLINE void operator()(int other, typename Blocks::Scores& scores) const {
    const bool all_meet =
        causal_ ? other != own_ && (kOwnKeys ? other <= last_whole_ : other >= first_whole_)
                : other >= first_whole_ && other <= last_whole_;
    if (all_meet) return;
    each_lane<Blocks>([&](int r, auto each) {
      // The first and the last that it meets, counted from the other block's first row.
      const Lane itself = blocks_.own_row(r) + static_cast<float>(own_ - other);
      const Lane start = blocks_.of_own(
          r, [&](int i) { return static_cast<float>(own_ + i - (own_ + i) % length_ - other); });
      const Lane first = kOwnKeys && causal_ ? itself : start;
      const Lane last = kOwnKeys || !causal_ ? start + static_cast<float>(length_ - 1) : itself;
      each(Blocks::kOthers, [&](int c) {
        const Lane row = static_cast<float>(blocks_.other(c));
        const Lane hidden = -kInfinity;
        scores.at[c][r] =
            where_less(row, first, hidden, where_less(last, row, hidden, scores.at[c][r]));
      });
    });
  }

 private:
  const Blocks& blocks_;
  int length_, own_;
  bool causal_;
  int first_whole_, last_whole_;  // of the blocks that lie wholly in the line of every own row
};

/// Rounds each own row to its grid.
template <class Blocks>
LOCKSTEP_INLINE void snap_scores(const Blocks& blocks, typename Blocks::Scores& scores) {
  using Lane = typename Blocks::Lane;
  each_lane<Blocks>([&](int r, auto each) {
    const Lane shift = shift_by_length(blocks.sum(Blocks::kOthers, [&](int c, Lane sum) {
      return mul_add(scores.at[c][r], scores.at[c][r], sum);
    }));
    each(Blocks::kOthers, [&](int c) { scores.at[c][r] = snap(scores.at[c][r], shift); });
  });
}

struct AttendBlocks {
  BlockInputs in;
  Heads out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Blocks = typename Team::Blocks;
    using Lane = typename Blocks::Lane;
    const int own = in.own_row(team.tile.index, false);
    if (own >= in.rows) return;
    const int head = team.tile.part;
    Blocks blocks(team, out.head_width);
    const LineMask<false, Blocks> mask(blocks, in, own);
    const auto query = blocks.own(in.heads.at(own, head));
    typename Blocks::Sums sums;
    Lane top[Blocks::kOwn];
    Lane total[Blocks::kOwn];
    each_lane<Blocks>([&](int r, auto each) {
      top[r] = kLowest;  // finite, since a block may hide all its keys
      total[r] = 0.0F;
      each(blocks.features(), [&](int d) { sums.at[d][r] = 0.0F; });
    });
    const Span met = in.blocks_met(own, false);
    blocks.pass_by(
        met.count, in.keys_and_values(met.first, head), [&](int i, const BlockPair& other) {
          typename Blocks::Scores shares;
          blocks.dot(query, other.first, shares);
          // A block is all NaN if any of it is, and `RoughExp` would hide that.
          unrolled<Blocks::kOwn>(
              [&](int r) { total[r] = mul_add(shares.at[0][r], 0.0F, total[r]); });
          mask(met.first + i * kBlockRows, shares);
          Lane kept[Blocks::kOwn];
          each_lane<Blocks>([&](int r, auto each) {
            Lane most = top[r];
            each(Blocks::kOthers, [&](int c) { most = greater_of(most, shares.at[c][r]); });
            most = blocks.largest(most);
            const RoughExp<Lane> exp(in.scale, most);
            each(Blocks::kOthers, [&](int c) { shares.at[c][r] = exp(shares.at[c][r]); });
            kept[r] = rough_exp(top[r] - most, in.scale);
            top[r] = most;
            total[r] = mul_add(total[r], kept[r], blocks.sum(Blocks::kOthers, [&](int c, Lane sum) {
              return sum + shares.at[c][r];
            }));
          });
          snap_scores(blocks, shares);
          blocks.product(shares, other.second, [&](int d, int r, Lane x) {
            sums.at[d][r] = mul_add(sums.at[d][r], kept[r], x);
          });
        });
    QueryNote* const notes = in.heads.notes(own, head);
    each_lane<Blocks>([&](int r, auto each) {
      const Lane inverse = Lane(1.0F) / total[r];
      each(blocks.features(), [&](int d) { sums.at[d][r] = sums.at[d][r] * inverse; });
      blocks.each_own(r, RoughExp<Lane>(in.scale, top[r]).start,
                      [&](int i, float start) { notes[i].start = start; });
      blocks.each_own(r, total[r], [&](int i, float sum) {
        notes[i].start = mul_add(log_from_one(sum), -kRoughExpSlope, notes[i].start);
      });
    });
    out.store(blocks, sums, own, head);
  }
};

/// The gradient of a block of queries, or those of a block of keys and values, turned back. Each
/// computes the shares anew, so that no two teams add to one gradient. Keys take each block
/// of queries head by head.
template <bool kOwnKeys>
struct AttendBlocksBackward {
  BlockInputs in;
  SnappedHeads d_out;
  Circle circle;
  Heads d_in;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Blocks = typename Team::Blocks;
    using Lane = typename Blocks::Lane;
    const int own = in.own_row(team.tile.index, kOwnKeys);
    if (own >= in.rows) return;
    const int head = team.tile.part + (kOwnKeys ? in.query_heads : 0);
    Blocks blocks(team, d_in.head_width);
    const LineMask<kOwnKeys, Blocks> mask(blocks, in, own);
    const auto scoring = blocks.own(in.heads.at(own, head));
    const auto mixing =
        blocks.own(kOwnKeys ? in.heads.at(own, head + in.key_heads) : d_out.at(own, head));
    typename Blocks::Sums sums;
    typename Blocks::Sums value_sums;
    each_held<Blocks>(blocks.features(), [&](int d, int r) {
      sums.at[d][r] = 0.0F;
      if constexpr (kOwnKeys) value_sums.at[d][r] = 0.0F;
    });
    Lane starts[Blocks::kOwn];
    Lane means[Blocks::kOwn];
    if constexpr (!kOwnKeys) {
      unrolled<Blocks::kOwn>([&](int r) {
        starts[r] = blocks.of_own(r, [&](int i) { return in.heads.notes(own, head)[i].start; });
        means[r] = blocks.of_own(r, [&](int i) { return in.heads.notes(own, head)[i].mean; });
      });
    }

    const Span met = in.blocks_met(own, kOwnKeys);
    const int group = kOwnKeys ? in.query_heads / in.key_heads : 1;
    const auto row_of = [&](int i) { return met.first + small_quotient(i, group) * kBlockRows; };
    const auto keys_and_values = in.keys_and_values(met.first, head);
    const auto pair = [&](int i) -> BlockPair {
      if constexpr (!kOwnKeys) return keys_and_values(i);
      const int query_head = team.tile.part * group + small_remainder(i, group);
      return {in.heads.at(row_of(i), query_head), d_out.at(row_of(i), query_head),
              in.heads.notes(row_of(i), query_head)};
    };
    blocks.pass_by(met.count * group, pair, [&](int i, const BlockPair& other) {
      typename Blocks::Scores shares;
      typename Blocks::Scores slopes;
      blocks.dot(scoring, other.first, shares);
      mask(kOwnKeys ? row_of(i) : met.first + i * kBlockRows, shares);
      blocks.dot(mixing, other.second, slopes);
      each_held<Blocks>(Blocks::kOthers, [&](int c, int r) {
        if constexpr (kOwnKeys) {
          starts[r] = other.notes[blocks.other(c)].start;
          means[r] = other.notes[blocks.other(c)].mean;
        }
        shares.at[c][r] = RoughExp<Lane>::from_start(in.scale, starts[r])(shares.at[c][r]);
        slopes.at[c][r] = shares.at[c][r] * (slopes.at[c][r] - means[r]);
      });
      const auto add = [&](auto& scores, const Bf16* block, typename Blocks::Sums& to) {
        snap_scores(blocks, scores);
        blocks.product(scores, block, [&](int d, int r, Lane x) { to.at[d][r] = to.at[d][r] + x; });
      };
      add(slopes, other.first, sums);
      if constexpr (kOwnKeys) add(shares, other.second, value_sums);
    });

    if constexpr (kOwnKeys) d_in.store(blocks, value_sums, own, head + in.key_heads);
    each_held<Blocks>(blocks.features(),
                      [&](int d, int r) { sums.at[d][r] = sums.at[d][r] * in.scale; });
    if (circle.length > 0) circle.turn(blocks, own, -1.0F, sums);
    d_in.store(blocks, sums, own, head);
  }
};

}  // namespace lockstep::kernels
