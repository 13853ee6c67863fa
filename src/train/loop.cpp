#include "train/loop.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checks/live/second_processor.h"
#include "checks/outcome.h"
#include "core/stopwatch.h"
#include "engine/path_choice.h"
#include "train/data_parallel.h"
#include "train/disagreement.h"

namespace lockstep::training {
namespace {

void record_seconds(Trainee& t, double seconds) {
  t.item.seconds = seconds;
  t.item.rate.typical = t.item.rate.overall = t.settings.steps / seconds;
}

HostEngine on_host(const Trainee& t, const engine::Stepper& stepper) {
  HostEngine host{checks::second_processor(t.device).runner, nullptr, nullptr};
  host.engine = engine::make_fused_engine(t.model, engine::engine_settings(t.model, t.settings),
                                          *host.runner);
  host.engine->restart(stepper.engine().weights());
  host.shards = std::make_unique<engine::Shards>(
      *host.engine, c10::kCPU, host.runner.get(),
      engine::Batches(t.grid(), t.settings.seed, t.settings.steps, t.settings.shards));
  return host;
}

/// False, with the failure recorded, if one is not finite.
bool read_losses(Trainee& t, const engine::Stepper& stepper) {
  const std::vector<float> losses = stepper.engine().losses(stepper.steps_done());
  const auto bad =
      std::find_if(losses.begin(), losses.end(), [](float x) { return !std::isfinite(x); });
  t.record.losses.assign(losses.begin(), bad == losses.end() ? bad : bad + 1);
  const std::optional<Failure> failure = checks::unfinite_loss(t.record.losses);
  if (failure) t.fail(*failure);
  return !failure;
}

/// Returns the seconds a step of each whole block.
std::vector<double> loop_alone(Trainee& t, engine::Stepper& stepper) {
  constexpr double kLossCheckSeconds = 2;  // reading the losses waits for the device
  const int block = stepper.block_steps();
  const auto timeline = t.device.timeline();
  const Stopwatch clock;
  double next_check = kLossCheckSeconds;
  timeline->mark();
  while (stepper.steps_done() < t.settings.steps) {
    const int count = std::min(block, t.settings.steps - stepper.steps_done());
    stepper.advance(count);
    if (count == block) timeline->mark();
    t.report(stepper.steps_done());
    if (clock.seconds() < next_check) continue;
    next_check = clock.seconds() + kLossCheckSeconds;
    if (!read_losses(t, stepper)) return {};
  }
  t.device.synchronize();
  record_seconds(t, clock.seconds());
  read_losses(t, stepper);
  std::vector<double> samples = timeline->intervals();
  for (double& seconds : samples) seconds /= block;
  return samples;
}

/// Every rank must leave this loop at the same step, so no clock decides anything in it.
std::vector<double> loop_among_ranks(Trainee& t, engine::Stepper& stepper) {
  DataParallel ranks(*stepper.shards(), t.settings, [&] { return on_host(t, stepper); });
  t.company = Company::kJoined;
  agree_to_start(*t.settings.group, t.record, "");
  ranks.start();
  std::vector<double> samples;
  while (stepper.steps_done() < t.settings.steps && !ranks.diverged()) {
    stepper.advance(1, [&](int step) { samples.push_back(ranks.step(step)); });
    t.report(stepper.steps_done());
  }
  if (stepper.steps_done() == t.settings.steps) {
    record_seconds(t, std::reduce(samples.begin(), samples.end()));
  }
  t.record.exchange = ranks.finish();
  if (auto check = checks::check_of(*t.record.exchange)) t.add(*check);
  t.company = Company::kNone;
  t.record.exchange->tokens_per_second = t.item.rate.overall * t.settings.shards * t.grid().rows();
  read_losses(t, stepper);
  return samples;
}

}  // namespace

std::vector<double> take_steps(Trainee& t, engine::Stepper& stepper) {
  return t.settings.group != nullptr ? loop_among_ranks(t, stepper) : loop_alone(t, stepper);
}

}  // namespace lockstep::training
