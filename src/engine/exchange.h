#pragma once

// The mean of all ranks' gradients, with the bits of one process. The gradient is cut into a slice
// for each rank. Each rank is sent its slice of every node, adds them in the tree, and sends the
// mean to all. The collectives only move bytes.

#include <ATen/core/Tensor.h>

#include <vector>

#include "engine/shards.h"
#include "ranks/group.h"

namespace lockstep::engine {

class Exchange {
 public:
  using Words = RankGroup::Words;

  Exchange(const Shards& shards, RankGroup& group);

  /// Fills `inbox()` with this rank's slice of every rank's nodes.
  void scatter(const std::vector<at::Tensor>& nodes);
  /// Leaves the mean in the gradient.
  void average_and_gather();

  // Of the scatter, by the other rank's number. The nodes last only until `average_and_gather`.
  Words checksums_sent(const std::vector<at::Tensor>& nodes) const;
  Words checksums_received() const;

  /// (nodes, slice)
  const at::Tensor& inbox() const { return inbox_; }
  /// Work that puts the mean of an inbox in `out`.
  Device::Work plan_mean(const at::Tensor& out, const at::Tensor& inbox,
                         kernels::Runner& runner) const;

 private:
  /// Round i of the scatter carries node i of each rank that has so many.
  struct Round {
    at::Tensor rows;  // of the inbox
    Words from_each;
  };
  struct Node {
    ShardRange shards;
    int64_t row = 0;  // of the inbox
  };

  RankGroup& group_;
  int shards_;
  at::Tensor gradient_, own_slice_, inbox_;
  std::vector<std::vector<Node>> nodes_;  // of each rank
  std::vector<Round> rounds_;
  Device::Work average_;
};

}  // namespace lockstep::engine
