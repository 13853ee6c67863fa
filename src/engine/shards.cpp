#include "engine/shards.h"

#include <ATen/ops/from_blob.h>

#include <utility>

#include "engine/flat_tensor.h"
#include "engine/sums.h"

namespace lockstep::engine {

Shards::Shards(Engine& engine, c10::Device device, kernels::Runner* runner, Batches batches,
               const Prepare& prepare)
    : engine_(engine), runner_(engine.fused() ? runner : nullptr), batches_(std::move(batches)) {
  const FlatBuffers flat = engine.flat_buffers();
  const auto tensor_over = [&](std::span<float> floats) {
    return at::from_blob(floats.data(), {std::ssize(floats)}, at::device(device).dtype(at::kFloat));
  };
  gradient_ = engine.fused() ? tensor_over(flat.gradient) : flat.tensor->floats;
  if (engine.fused()) weights_ = tensor_over(flat.weights);

  differentiate_ = [&engine] {
    engine.run(Part::kForward);
    engine.run(Part::kBackward);
  };
  update_ = [&engine] { engine.run(Part::kUpdate); };
  if (prepare) {
    differentiate_ = prepare(differentiate_);
    update_ = prepare(update_);
  }
  average_ = plan_sums({{gradient_, gradient_, {}, mean_factor(count())}}, runner_);
}

std::vector<at::Tensor> Shards::compute(int step, ShardRange share) {
  ShardTree tree(count());
  for (int shard = share.first; shard < share.end; ++shard) {
    engine_.feed(step - first_step_, batches_.of_shard(step, shard));
    differentiate_();
    const auto waiting = static_cast<int>(tree.waiting().size());
    join(waiting, tree.push({shard, shard + 1}), shard + 1 == share.end);
  }
  std::vector sums(waiting_.begin(), waiting_.begin() + std::ssize(tree.waiting()) - 1);
  sums.push_back(gradient_);
  return sums;
}

void Shards::join(int waiting, int joined, bool is_last) {
  if (is_last && joined == 0) return;
  Device::Work& work = joins_[{waiting, joined, is_last}];
  if (!work) {
    std::vector<Sum> sums;
    for (int i = 1; i <= joined; ++i) sums.push_back({gradient_, waiting_[waiting - i], gradient_});
    if (joined == 0) {
      if (waiting == std::ssize(waiting_))
        waiting_.push_back(gradient_.new_empty(gradient_.sizes()));
      sums.push_back({gradient_, gradient_});
    }
    if (!is_last) sums.back().out = waiting_[waiting - joined];
    work = plan_sums(std::move(sums), runner_);
  }
  work();
}

void Shards::step(int step) {
  compute(step, {0, count()});
  average();
  update();
}

}  // namespace lockstep::engine
