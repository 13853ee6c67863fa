#pragma once

// The fixed binary tree in which shards' gradients are added: 0 + 1, 2 + 3, ..., then those sums in
// pairs, and so on. An odd one at the end waits for a later round. It is part of the numerics.

#include <algorithm>
#include <cstdint>
#include <vector>

namespace lockstep::engine {

/// Consecutive shards, from `first` up to but not including `end`.
struct ShardRange {
  int first = 0;
  int end = 0;

  int count() const { return end - first; }
  bool operator==(const ShardRange&) const = default;
};

inline ShardRange share_of(int rank, int ranks, int shards) {
  const auto border = [&](int64_t number) { return static_cast<int>(number * shards / ranks); };
  return {border(rank), border(rank + 1)};
}

/// Takes consecutive nodes of the tree from left to right, and joins siblings as soon as it can.
class ShardTree {
 public:
  explicit ShardTree(int shards) : shards_(shards) {}

  /// Returns how many of the waiting nodes it was joined to, the latest first.
  int push(ShardRange node) {
    int joined = 0;
    for (; !waiting_.empty() && are_siblings(waiting_.back(), node); ++joined) {
      node.first = waiting_.back().first;
      waiting_.pop_back();
    }
    waiting_.push_back(node);
    return joined;
  }

  const std::vector<ShardRange>& waiting() const { return waiting_; }

 private:
  bool are_siblings(ShardRange left, ShardRange right) const {
    const int both = 2 * left.count();
    return left.first % both == 0 && right.end == std::min(left.first + both, shards_);
  }

  int shards_;
  std::vector<ShardRange> waiting_;
};

/// The largest whole nodes in a share: what a rank can add up before the exchange.
inline std::vector<ShardRange> nodes_in(ShardRange share, int shards) {
  ShardTree tree(shards);
  for (int shard = share.first; shard < share.end; ++shard) tree.push({shard, shard + 1});
  return tree.waiting();
}

}  // namespace lockstep::engine
