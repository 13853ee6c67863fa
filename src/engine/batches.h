#pragma once

// The host's share of the task: noise and the optimizer's scalars, as engines are fed them.

#include <span>
#include <string>
#include <vector>

#include "lockstep/random.h"
#include "ops/grid.h"

namespace lockstep::engine {

/// The batches of a run, from its first step on.
class Batches {
 public:
  Batches(const Grid& grid, uint32_t run_seed, int steps);

  int next_step() const { return step_; }
  /// The slots of the next `count` steps; valid until the next call.
  std::span<const float> draw(int count);

 private:
  int rows_;
  int steps_;
  int step_ = 0;
  RandomStream stream_;
  std::vector<float> slots_;
};

/// `count` slots with one batch from this stream, at the full rate.
std::vector<float> repeated_batch(const Grid& grid, uint32_t stream_seed, int count);

/// Over the mask and the noise of every step.
std::string data_sha256(const Grid& grid, uint32_t run_seed, int steps);

}  // namespace lockstep::engine
