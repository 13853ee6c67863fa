#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "device/device.h"
#include "engine/batches.h"
#include "engine/engine.h"

namespace lockstep::engine {

class Shards;

/// Feeds an engine and steps it, a block of steps at a time, without waiting for the device.
class Stepper {
 public:
  /// Warms the engine up, captures its step if that is wanted, and restarts it from `weights`.
  /// With several shards the engine must have `FlatBuffers`.
  Stepper(Engine& engine, Device& device, const Values& weights, const Grid& grid,
          const TrainingSettings& settings);
  ~Stepper();

  Engine& engine() const { return engine_; }
  Device& device() const { return device_; }
  bool replays_graph() const { return graph_; }
  int block_steps() const { return block_steps_; }
  int steps_done() const { return steps_done_; }
  /// Null if a step is one batch.
  Shards* shards() const { return shards_.get(); }

  /// Back to the first batch, from these weights.
  void restart(const Values& weights);
  void advance(int steps);
  /// The same, where `step` takes the place of `Shards::step`.
  void advance(int steps, const std::function<void(int)>& step);
  /// For a caller that runs the step itself.
  void feed_one();
  /// As a graph, if the step is one.
  Device::Work prepare(const Device::Work& work) const;

 private:
  Engine& engine_;
  Device& device_;
  Batches first_batches_;
  Batches batches_;
  bool graph_;
  int block_steps_ = 1;
  int steps_done_ = 0;
  Device::Work step_;
  std::unique_ptr<Shards> shards_;
};

}  // namespace lockstep::engine
