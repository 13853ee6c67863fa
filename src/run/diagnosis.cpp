#include "run/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <random>

#include "device/device.h"
#include "measure/sensor_log.h"
#include "probes/tally.h"
#include "ranks/launch.h"
#include "results/diagnosis.h"
#include "results/failures.h"
#include "run/recording.h"

namespace lockstep::run {
namespace {

using probes::Probe;

// Of a round, for the probes that fill their time. It is long enough to warm a card.
constexpr double kFillSeconds = 10;
// A probe starts again only with time for this many of its shortest turn.
constexpr double kRoomForTurns = 1.5;

Preparation prepare(const DiagnosisSettings& settings, RunObserver& observer) {
  RunSettings wanted = settings.run;
  wanted.device.needs_fused_kernels = false;  // then only the probes that need them fail
  Preparation prepared = prepare_machine(wanted, observer);
  RunRecord& run = prepared.record;
  // A health check must not pass on the CPU for a card that has gone.
  if (!run.machine.unusable_gpu.empty()) {
    fail_for_gpu(wanted, run.machine.unusable_gpu + "; --device cpu tests the CPU alone");
  }
  run.format_version = results::kDiagnosisFormatVersion;
  run.seed = settings.seed ? *settings.seed : std::random_device()();
  run.steps = run.batch = run.t_len = 0;  // these describe a training
  run.size = run.kernels = run.precision.compute = "";
  run.graph = run.verify = std::nullopt;
  run.audit_steps.reset();
  for (const Probe& probe : settings.probes) run.requested.push_back(probe.name);
  run.diagnosis.emplace().seconds_allowed = settings.seconds;
  run.diagnosis->power_limit_watts = prepared.nvml->power_limit_watts();
  return prepared;
}

class Diagnosis {
 public:
  Diagnosis(const DiagnosisSettings& settings, RunObserver& observer)
      : settings_(settings),
        observer_(observer),
        prepared_(prepare(settings, observer)),
        recording_(settings.run, prepared_, observer),
        sensors_(*prepared_.nvml, [&settings] { return settings.clock.seconds(); }) {
    for (const Probe& probe : settings.probes) tallies_.emplace_back(probe);
  }

  RunRecord run() {
    for (bool last = false; !last && !failed_;) {
      ++diagnosis_.rounds;
      // The first round tries every probe briefly, so that each has run whatever comes later.
      for (probes::Tally& tally : tallies_) {
        if (diagnosis_.rounds == 1 || tally.probe().weight == 0) take_turn(tally, 0);
      }
      std::erase_if(tallies_, [&](const probes::Tally& tally) {
        return recording_.record_of(tally.probe().name) == nullptr;
      });
      const bool fills = std::ranges::any_of(
          tallies_, [](const probes::Tally& tally) { return tally.probe().weight > 0; });
      const bool another_fits =
          std::ranges::any_of(tallies_, [&](const probes::Tally& tally) { return fits(tally); });
      last = settings_.once || !another_fits || (fills && seconds_left() < 2 * kFillSeconds);
      if (!settings_.once && !failed_) fill(last ? seconds_left() : kFillSeconds);
      // A round of one probe can take a millisecond.
      if (last || failed_ || settings_.clock.seconds() > diagnosis_.seconds + kFillSeconds) save();
    }
    for (const ModelRecord& model : record_.models) {
      if (!results::has_failed(model)) observer_.on_model(model);
    }
    return recording_.finish(/*complete=*/true);
  }

 private:
  double seconds_left() const {
    return settings_.seconds - spare_seconds(settings_) - settings_.clock.seconds();
  }
  bool fits(const probes::Tally& tally) const {
    return seconds_left() > kRoomForTurns * tally.shortest_turn();
  }

  /// Shares this time out by weight. What one probe overruns comes out of the later ones' shares.
  void fill(double seconds) {
    const double left_at_end = seconds_left() - seconds;
    double weights = 0;
    for (const probes::Tally& tally : tallies_) weights += tally.probe().weight;
    for (probes::Tally& tally : tallies_) {
      const double weight = tally.probe().weight;
      if (weight == 0) continue;
      take_turn(tally, (seconds_left() - left_at_end) * weight / weights);
      weights -= weight;
    }
  }

  void take_turn(probes::Tally& tally, double seconds) {
    const std::string& name = tally.probe().name;
    const bool first = recording_.record_of(name) == nullptr;
    if (!first && !fits(tally)) return;
    observer_.on_progress(name, diagnosis_.rounds, 0);
    sensors_.enter(name);
    const auto seed = static_cast<uint32_t>(record_.seed + diagnosis_.rounds - 1);
    probes::Round round = {.device = *prepared_.device,
                           .random = std::mt19937_64(seed),
                           .seconds = seconds,
                           .run_seconds = settings_.seconds,
                           .memory = settings_.memory};
    try {
      if (fits(tally)) {
        tally.run(round);
      } else {
        tally.give_up(
            fmt::format("there was no time for it within --seconds {}", settings_.seconds));
      }
    } catch (const probes::Unsupported& reason) {
      diagnosis_.skipped.push_back({name, reason.what()});
      std::erase(record_.requested, name);
      return;
    }
    ModelRecord& model = first ? record_.models.emplace_back() : *recording_.record_of(name);
    model = tally.record();
    model.probe->rounds = diagnosis_.rounds;
    recording_.note_disturbances(model);
    if (results::has_failed(model)) return fail(model, round, seed);
    if (first) save();  // so that a hang leaves what came before it
  }

  void fail(ModelRecord& model, const probes::Round& round, uint32_t seed) {
    failed_ = true;
    if (model.wrong_result) {
      model.probe->failed_seed = seed;
      model.probe->command = repeat_command(settings_, record_, model.name, seed);
    }
    save();
    recording_.directory().write_model(model, nullptr);
    recording_.directory().write_audit(model.name, round.audit_files);
    observer_.on_model(model);
  }

  void save() {
    diagnosis_.seconds = settings_.clock.seconds();
    diagnosis_.readings = sensors_.readings();
    // At full load a healthy card does reach its power limit.
    for (const std::string& reason : results::summarize_sensors(diagnosis_).throttled_by) {
      if (reason != results::kPowerLimit)
        recording_.warn("the GPU slowed its clocks for " + reason);
    }
    recording_.save();
  }

  const DiagnosisSettings& settings_;
  RunObserver& observer_;
  Preparation prepared_;
  Recording recording_;
  RunRecord& record_ = recording_.record();
  DiagnosisRecord& diagnosis_ = *record_.diagnosis;
  measure::SensorLog sensors_;
  std::list<probes::Tally> tallies_;  // of the probes that this device can run
  bool failed_ = false;
};

}  // namespace

double spare_seconds(const DiagnosisSettings& settings) {
  return std::clamp(0.08 * settings.seconds, 1.0, 5.0);
}

RunOutcome diagnose(const DiagnosisSettings& settings, RunObserver& observer) {
  return {ranks::result_directory(settings.run), Diagnosis(settings, observer).run()};
}

std::string repeat_command(const DiagnosisSettings& settings, const RunRecord& run,
                           const std::string& probe, uint32_t seed) {
  // A card's number depends on the job that it is in, and its UUID does not.
  const std::string& card = run.machine.gpu_uuid;
  std::string command =
      fmt::format("{}lockstep-diagnose --out again --only {} --seed {} --seconds {} --device {}",
                  card.empty() ? "" : "CUDA_VISIBLE_DEVICES=" + card + " ", probe, seed,
                  settings.seconds, card.empty() ? run.device : "cuda");
  if (run.device == "cpu") command += fmt::format(" --threads {}", run.machine.threads);
  if (settings.memory.share)
    command += fmt::format(" --memory {:g}%", 100 * *settings.memory.share);
  if (settings.memory.bytes) command += fmt::format(" --memory {}", *settings.memory.bytes);
  return command;
}

}  // namespace lockstep::run
