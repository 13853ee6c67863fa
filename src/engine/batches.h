#pragma once

// The host's share of the task: a batch and the optimizer's scalars, as engines are fed them. A
// batch is a normal for each position, or the lists of engine/tokens.h.

#include <span>
#include <string>
#include <vector>

#include "lockstep/random.h"
#include "ops/grid.h"

namespace lockstep::engine {

/// The batches of a run, from its first step on.
class Batches {
 public:
  Batches(const Grid& grid, uint32_t run_seed, int steps, int shards = 1);

  int shards() const { return shards_; }
  /// The slots of the next `count` steps, each of its first shard; valid until the next call.
  std::span<const float> draw(int count);
  /// One slot. Of several shards, each batch has a stream of its own, so any rank can draw any.
  std::span<const float> of_shard(int step, int shard);

 private:
  void append(int step, int shard);

  Grid grid_;
  int steps_;
  int shards_;
  uint32_t first_seed_;
  int step_ = 0;
  RandomStream stream_;
  std::vector<float> slots_;
};

/// `count` slots with one batch from this stream, at the full rate.
std::vector<float> repeated_batch(const Grid& grid, uint32_t stream_seed, int count);

/// Over the mask and the batch of every step's first shard.
std::string data_sha256(const Grid& grid, uint32_t run_seed, int steps, int shards = 1);

}  // namespace lockstep::engine
