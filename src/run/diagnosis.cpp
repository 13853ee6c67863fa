#include "run/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <random>

#include "device/device.h"
#include "measure/sensor_log.h"
#include "probes/room.h"
#include "probes/tally.h"
#include "run/recording.h"

namespace lockstep::run {
namespace {

using probes::Probe;

// Of a round, for the probes that fill their time. It is long enough to warm a card.
constexpr double kFillSeconds = 10;
// A probe starts again only with time for this many of its shortest turn.
constexpr double kRoomForTurns = 1.5;

Preparation prepare(const DiagnosisSettings& settings) {
  // Without the fused kernels, only the probes that need them fail.
  Preparation prepared(settings.run, /*needs_fused_kernels=*/false);
  try {
    if (std::ranges::count(settings.probes, "memory", &Probe::name) > 0)
      probes::room_for(*prepared.device, settings.memory);
  } catch (const Error& refusal) {
    supersede_earlier_run(settings.run, "request", refusal.what());
    throw;
  }
  Manifest& run = prepared.record;
  run.format_version = kDiagnosisKind.format_version;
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
  Diagnosis(const DiagnosisSettings& settings, Watcher& watcher)
      : settings_(settings),
        watcher_(watcher),
        prepared_(prepare(settings)),
        recording_(prepared_, watcher),
        sensors_(*prepared_.nvml, [&settings] { return settings.clock.seconds(); }) {
    for (const Probe& probe : settings.probes) tallies_.emplace_back(probe);
  }

  Outcome run() {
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
    for (const Item& model : record_.items) {
      if (!model.failure) watcher_.on_item(model);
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
    watcher_.on_progress(name, diagnosis_.rounds, 0);
    sensors_.enter(name);
    const auto seed = static_cast<uint32_t>(record_.seed + diagnosis_.rounds - 1);
    probes::Round round = {.device = *prepared_.device,
                           .random = std::mt19937_64(seed),
                           .seconds = seconds,
                           .run_seconds = settings_.seconds,
                           .memory = settings_.memory,
                           .seconds_left = seconds_left()};
    try {
      if (fits(tally)) {
        tally.run(round);
      } else {
        tally.give_up(Culprit::kRequest, fmt::format("there was no time for it within --seconds {}",
                                                     settings_.seconds));
      }
    } catch (const probes::Unsupported& reason) {
      diagnosis_.skipped.push_back({name, reason.what()});
      std::erase(record_.requested, name);
      return;
    }
    Item& model = first ? record_.items.emplace_back() : *recording_.record_of(name);
    model = tally.item(diagnosis_.rounds, seed, repeat_command(settings_, record_, name, seed));
    recording_.note_disturbances(model);
    if (!model.failure) {
      if (first) save();  // so that a hang leaves what came before it
      return;
    }
    failed_ = true;
    watcher_.on_item(model);
    save();
    recording_.directory().write_model(model, nullptr);
    recording_.directory().write_audit(name, round.audit_files);
  }

  void save() {
    diagnosis_.seconds = settings_.clock.seconds();
    diagnosis_.readings = sensors_.readings();
    recording_.save();
  }

  const DiagnosisSettings& settings_;
  Watcher& watcher_;
  const Preparation prepared_;
  Recording recording_;
  Manifest& record_ = recording_.record();
  DiagnosisRecord& diagnosis_ = *record_.diagnosis;
  measure::SensorLog sensors_;
  std::list<probes::Tally> tallies_;  // of the probes that this device can run
  bool failed_ = false;
};

}  // namespace

double spare_seconds(const DiagnosisSettings& settings) {
  return std::clamp(0.08 * settings.seconds, 1.0, 5.0);
}

Outcome diagnose(const DiagnosisSettings& settings, Watcher& watcher) {
  return Diagnosis(settings, watcher).run();
}

std::string repeat_command(const DiagnosisSettings& settings, const Manifest& run,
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
