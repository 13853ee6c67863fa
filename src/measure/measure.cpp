#include "measure/measure.h"

#include <array>
#include <utility>

#include "core/statistics.h"
#include "core/stopwatch.h"

namespace lockstep::measure {
namespace {

constexpr StoppingRule kStepRule{12, 0.05, 0.25};
constexpr StoppingRule kPartRule{8, 0.1, 0.05};

void sample_further(engine::Stepper& stepper, std::vector<double>& samples) {
  constexpr int kBlocksAtOnce = 4;  // keeps a GPU's queue full
  // A step of many shards can take minutes.
  if (stepper.shards() != nullptr && kStepRule.done(samples, samples.at(0))) return;
  const Stopwatch clock;
  while (!kStepRule.done(samples, clock.seconds())) {
    const auto timeline = stepper.device().timeline();
    const int steps = stepper.block_steps();
    const bool queued = !stepper.device().id().is_cpu();
    if (queued) stepper.advance(steps);
    timeline->mark();
    for (int block = 0; block < (queued && steps > 1 ? kBlocksAtOnce : 1); ++block) {
      stepper.advance(steps);
      timeline->mark();
    }
    for (const double seconds : timeline->intervals()) samples.push_back(seconds / steps);
  }
}

void time_parts(engine::Stepper& stepper, Speed& speed) {
  constexpr std::array kParts{engine::Part::kForward, engine::Part::kBackward,
                              engine::Part::kUpdate};
  std::array<Device::Work, kParts.size()> work;
  std::array<std::vector<double>, kParts.size()> samples;
  for (size_t i = 0; i < kParts.size(); ++i) {
    work[i] = stepper.prepare([&stepper, part = kParts[i]] { stepper.engine().run(part); });
  }
  const Stopwatch clock;
  while (!kPartRule.done(samples[1], clock.seconds())) {
    const auto timeline = stepper.device().timeline();
    for (int step = 0; step < stepper.block_steps(); ++step) {
      stepper.feed_one();
      timeline->mark();
      for (const Device::Work& part : work) {
        part();
        timeline->mark();
      }
    }
    const std::vector<double> seconds = timeline->intervals();
    for (size_t i = 0; i < seconds.size(); ++i) {
      const size_t part = i % (kParts.size() + 1);  // the last is the next step's feeding
      if (part < kParts.size()) samples[part].push_back(seconds[i]);
    }
  }
  speed.forward = estimate_median(samples[0]).median;
  speed.backward = estimate_median(samples[1]).median;
  speed.optimizer = estimate_median(samples[2]).median;
}

}  // namespace

Speed measure_speed(engine::Stepper& stepper, const Values& weights, const Grid& grid,
                    std::vector<double> samples, int own_shards, bool among_ranks) {
  Speed speed;
  const size_t from_training = samples.size();
  stepper.restart(weights);
  if (!among_ranks) sample_further(stepper, samples);
  time_parts(stepper, speed);
  speed.forward *= own_shards;
  speed.backward *= own_shards;

  const MedianEstimate step = estimate_median(samples);
  speed.steps_per_sample = stepper.block_steps();
  speed.extra_samples = static_cast<int64_t>(samples.size() - from_training);
  speed.samples = std::move(samples);
  speed.median = step.median;
  speed.median_low = step.low;
  speed.median_high = step.high;
  speed.spread = step.spread;
  speed.tokens_per_second = 1.0 * own_shards * grid.rows() / step.median;
  speed.flops_per_step = 3 * own_shards * stepper.engine().forward_flops();  // backward is twice
  speed.flops_per_second = speed.flops_per_step / step.median;
  if (stepper.engine().fused() && stepper.shards() == nullptr) {
    speed.launches_per_step = std::ssize(stepper.engine().segments());
  }
  return speed;
}

}  // namespace lockstep::measure
