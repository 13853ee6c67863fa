#include "engine/stepper.h"

#include "core/stopwatch.h"

namespace lockstep::engine {

Stepper::Stepper(Engine& engine, Device& device, const Values& weights, const Grid& grid,
                 const TrainingSettings& settings)
    : engine_(engine),
      device_(device),
      first_batches_(grid, settings.seed, settings.steps),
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
  if (graph_) step_ = prepare(step_);
  if (!device.id().is_cpu() || seconds < 0.1) seconds = timed_step();
  // Quick steps go in blocks, to share the cost of a copy and of a mark on the timeline.
  block_steps_ = seconds < 0.01 ? Engine::kFeedSlots : 1;
  restart(weights);
  device.synchronize();
}

void Stepper::restart(const Values& weights) {
  engine_.restart(weights);
  batches_ = first_batches_;
}

void Stepper::advance(int steps) {
  const int first = steps_done();
  engine_.feed(first, batches_.draw(steps));
  for (int i = 0; i < steps; ++i) step_();
}

void Stepper::feed_one() {
  const int first = steps_done();
  engine_.feed(first, batches_.draw(1));
}

Device::Work Stepper::prepare(const Device::Work& work) const {
  return graph_ ? device_.capture(work, !engine_.fused()) : work;
}

}  // namespace lockstep::engine
