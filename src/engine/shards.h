#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "device/device.h"
#include "engine/batches.h"
#include "engine/engine.h"
#include "engine/shard_tree.h"

namespace lockstep::engine {

/// Steps an engine with `FlatBuffers` through several batches, and adds their gradients in the
/// tree.
class Shards {
 public:
  using Prepare = std::function<Device::Work(const Device::Work&)>;

  /// `runner` is a fused engine's own. `prepare` may turn the engine's work into graphs.
  Shards(Engine& engine, c10::Device device, kernels::Runner* runner, Batches batches,
         const Prepare& prepare = {});

  int count() const { return batches_.shards(); }
  /// What adds gradients; null on the reference path.
  kernels::Runner* runner() const { return runner_; }
  const at::Tensor& gradient() const { return gradient_; }
  /// Undefined on the reference path.
  const at::Tensor& weights() const { return weights_; }

  /// Says that the engine, just restarted, holds the weights that this step begins with.
  void start_at(int step) { first_step_ = step; }
  /// The sum of each of `nodes_in(share)`. The last is `gradient()`; all last until the next call.
  std::vector<at::Tensor> compute(int step, ShardRange share);
  /// Turns the sum in `gradient()` into the mean.
  void average() const { average_(); }
  void update() const { update_(); }

  /// A whole step, with every shard.
  void step(int step);

 private:
  /// Joins the new gradient to the last `joined` of the `waiting` sums. Unless it is the last
  /// shard's, the result then waits in their place.
  void join(int waiting, int joined, bool is_last);

  Engine& engine_;
  kernels::Runner* runner_;
  Batches batches_;
  int first_step_ = 0;
  at::Tensor gradient_, weights_;
  std::vector<at::Tensor> waiting_;
  Device::Work differentiate_, average_, update_;
  std::map<std::tuple<int, int, bool>, Device::Work> joins_;  // by the arguments of `join`
};

}  // namespace lockstep::engine
