#include "checks/live/second_processor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checks/live/one_pass.h"
#include "checks/outcome.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "engine/path_choice.h"
#include "engine/shards.h"
#include "host/limits.h"
#include "kernels/cpu/runner.h"

namespace lockstep::checks {
namespace {

using engine::Quantity;
using engine::Reals;

/// What some steps from the starting weights gave.
struct Steps {
  std::vector<double> losses;
  Reals weights;
};

Steps read_steps(engine::Engine& engine, int count) {
  const std::vector<float> losses = engine.losses(count);
  return {{losses.begin(), losses.end()}, engine.read(Quantity::kWeights)};
}

/// The run's settings, shrunk if need be, for one process.
TrainingSettings affordable_settings(const FusedTraining& training, kernels::Runner& host,
                                     const WitnessLimits& limits) {
  constexpr double kUsualShareOfPeak = 0.3;
  const Grid own = training.model.grid(training.settings.batch, training.settings.t_len);
  double rate = 0;
  for (int round = 0; round < 2; ++round) {  // the first also wakes the threads
    const Stopwatch clock;
    const double flops = host.spin_multiply_adds();
    rate = std::max(rate, kUsualShareOfPeak * flops / clock.seconds());
  }
  const double seconds = 3 * training.share * training.stepper.engine().forward_flops() / rate;
  double bytes = limits.bytes_per_thread * host.tiling().teams;
  if (const auto free = host::available_bytes()) bytes = std::min(bytes, 0.5 * *free);
  double share = std::min(1.0, bytes / (training.share * static_cast<double>(training.bytes + 1)));
  if (seconds > limits.step_seconds) share = std::min(share, limits.seconds / seconds);
  const Grid grid = shrunk(own, static_cast<int64_t>(share * own.rows()));
  TrainingSettings settings = training.settings;
  settings.batch = grid.batch;
  settings.t_len = grid.t_len;
  if (grid.rows() < own.rows() || settings.shards * seconds > limits.step_seconds) {
    settings.shards = std::min(settings.shards, 2);
  }
  settings.group = nullptr;
  return settings;
}

Steps step_on_host(const FusedTraining& training, const TrainingSettings& settings,
                   kernels::Runner& host, double seconds) {
  constexpr int kFewestSteps = 2;  // so that one meets moments that are not zero
  const engine::EngineSettings sizes = engine::engine_settings(training.model, settings);
  const auto engine = engine::make_fused_engine(training.model, sizes, host);
  engine->restart(training.starting);
  engine::Batches batches(sizes.grid, settings.seed, settings.steps, settings.shards);
  std::optional<engine::Shards> shards;
  if (settings.shards > 1) shards.emplace(*engine, c10::kCPU, &host, batches);
  const Stopwatch clock;
  int done = 0;
  for (; done < std::ssize(training.losses) && (done < kFewestSteps || clock.seconds() < seconds);
       ++done) {
    if (shards) {
      shards->step(done);
    } else {
      engine->feed(done, batches.draw(1));
      engine->step();
    }
  }
  return read_steps(*engine, done);
}

Steps replay(engine::Stepper& stepper, const Values& starting, int count) {
  stepper.restart(starting);
  while (stepper.steps_done() < count) {
    stepper.advance(std::min(stepper.block_steps(), count - stepper.steps_done()));
  }
  return read_steps(stepper.engine(), count);
}

/// The training's own numbers where it has them, and otherwise those of its step replayed.
Steps steps_on_device(const FusedTraining& training, const TrainingSettings& settings, int count) {
  if (!training.part.empty() || settings.batch != training.settings.batch ||
      settings.t_len != training.settings.t_len || settings.shards != training.settings.shards) {
    const engine::EngineSettings sizes = engine::engine_settings(training.model, settings);
    Device& device = training.stepper.device();
    const auto engine = engine::make_fused_engine(training.model, sizes, *device.runner());
    engine::Stepper stepper(*engine, device, training.starting, sizes.grid, settings);
    return replay(stepper, training.starting, count);
  }
  Steps steps{{training.losses.begin(), training.losses.begin() + count}, {}};
  if (count < training.settings.steps) {
    steps.weights = replay(training.stepper, training.starting, count).weights;
  } else {
    for (const auto& tensor : training.model.values) {
      steps.weights.emplace_back(tensor.begin(), tensor.end());
    }
  }
  return steps;
}

std::optional<BitDifference> difference_of(const Model& model, const Steps& got,
                                           const Steps& want) {
  if (auto difference = first_loss_difference(got.losses, want.losses)) return difference;
  if (unfinite_loss(want.losses)) return std::nullopt;
  const int64_t last = std::ssize(want.losses) - 1;
  for (size_t i = 0; i < want.weights.size(); ++i) {
    if (same_bits(got.weights[i], want.weights[i])) continue;
    return BitDifference{last, fmt::format("after step {}: the losses are equal but {} is not",
                                           last, model.parameters[i].name)};
  }
  return std::nullopt;
}

}  // namespace

SecondProcessor second_processor(const Device& device) {
  const kernels::cpu::InstructionSet* set = &kernels::cpu::chosen_instruction_set();
  int threads = std::max(1, device.settings().threads);
  if (device.id().is_cpu()) {
    const auto usable = kernels::cpu::usable_instruction_sets();
    const auto own = std::ranges::find(usable, set);
    set = own != usable.begin() ? own[-1] : usable.back();
    threads = threads == 1 ? 2 : threads - 1;
  }
  return {kernels::cpu::make_runner(threads, *set),
          fmt::format("the CPU with {} and {}", set->name, count_of(threads, "thread"))};
}

Check hold_to_second_processor(const FusedTraining& training, const Manifest& run,
                               const WitnessLimits& limits) {
  const Stopwatch clock;
  const SecondProcessor second = second_processor(training.stepper.device());
  const TrainingSettings settings = affordable_settings(training, *second.runner, limits);
  const double seconds = unfinite_loss(training.losses) ? limits.diverged_seconds : limits.seconds;
  const Steps want = step_on_host(training, settings, *second.runner, seconds);
  const int count = static_cast<int>(want.losses.size());
  const auto difference =
      difference_of(training.model, steps_on_device(training, settings, count), want);

  return check_of({.kind = kSecondProcessor,
                   .processor = second.name,
                   .steps = count,
                   .batch = settings.batch,
                   .t_len = settings.t_len,
                   .seconds = clock.seconds(),
                   .shards = settings.shards,
                   .part = training.part},
                  run, difference);
}

}  // namespace lockstep::checks
