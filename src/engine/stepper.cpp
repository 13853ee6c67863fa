#include "engine/stepper.h"

#include "core/stopwatch.h"
#include "engine/shards.h"

namespace lockstep::engine {

Stepper::Stepper(Engine& engine, Device& device, const Values& weights, const Grid& grid,
                 const TrainingSettings& settings)
    : engine_(engine),
      device_(device),
      first_batches_(grid, settings.seed, settings.steps, settings.shards),
      batches_(first_batches_),
      graph_(settings.graph && device.has_graphs()),
      step_([&engine] { engine.step(); }) {
  const auto timed_step = [&] {
    const Stopwatch clock;
    advance(1);
    device.synchronize();
    return clock.seconds();
  };
  // The first step sets up what a graph cannot capture, and faults memory in.
  restart(weights);
  double seconds = timed_step();
  if (settings.shards > 1) {
    shards_ = std::make_unique<Shards>(engine, device.id(), device.runner(), first_batches_,
                                       [this](const Device::Work& work) { return prepare(work); });
    if (graph_) shards_->compute(steps_done_, {0, 1});
  } else {
    if (graph_) step_ = prepare(step_);
    if (!device.id().is_cpu() || seconds < 0.1) seconds = timed_step();
    // Quick steps go in blocks, to share the cost of a copy and of a mark on the timeline.
    block_steps_ = seconds < 0.01 ? Engine::kFeedSlots : 1;
  }
  restart(weights);
  device.synchronize();
}

Stepper::~Stepper() = default;

void Stepper::restart(const Values& weights) {
  engine_.restart(weights);
  batches_ = first_batches_;
  steps_done_ = 0;
}

void Stepper::advance(int steps) {
  if (shards_) return advance(steps, [this](int step) { shards_->step(step); });
  engine_.feed(steps_done_, batches_.draw(steps));
  for (int i = 0; i < steps; ++i) step_();
  steps_done_ += steps;
}

void Stepper::advance(int steps, const std::function<void(int)>& step) {
  for (int i = 0; i < steps; ++i) step(steps_done_++);
}

void Stepper::feed_one() {
  engine_.feed(steps_done_++, batches_.draw(1));
}

Device::Work Stepper::prepare(const Device::Work& work) const {
  return graph_ ? device_.capture(work, engine_.calls_libtorch()) : work;
}

}  // namespace lockstep::engine
