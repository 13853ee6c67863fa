#include "cli/diagnose_console.h"

#include <fmt/format.h>

#include <cmath>

#include "compare/places.h"
#include "core/text.h"
#include "results/diagnosis.h"

namespace lockstep::cli {
namespace {

constexpr double kReportSeconds = 60;  // where there is no status line, as in a job's log

std::string row(const std::string& probe, const std::string& text) {
  return fmt::format("{:<14}  {}", probe, text);
}

/// "node7 (GPU-1a2b, PCI 0000:3B:00.0)".
std::string place_of(const RunRecord& run) {
  const std::string card = compare::card_of(run.machine);
  const std::string& device = card.empty() ? run.device : card;
  return run.machine.host + (device.empty() ? "" : " (" + device + ")");
}

}  // namespace

void DiagnoseConsole::on_start(const RunRecord& run) {
  Output::on_start(run);
  const std::string threads =
      run.device == "cpu" ? ", " + count_of(run.machine.threads, "thread") : "";
  print(fmt::format("{} on {} ({}{}) within {:g} s, from seed {}, LibTorch {}",
                    count_of(run.requested.size(), "probe"), run.device, run.device_name, threads,
                    settings_.seconds, run.seed, run.torch));
}

bool DiagnoseConsole::on_progress(const std::string& probe, int64_t round, int steps_done) {
  const double now = settings_.clock.seconds();
  const std::string status =
      fmt::format("{:.0f} of {:g} s: round {}, {}", now, settings_.seconds, round, probe);
  if (shows_status()) {
    show_status(status);
  } else if (now - last_reported_ >= kReportSeconds) {
    last_reported_ = now;
    print(status);
  }
  return Output::on_progress(probe, round, steps_done);
}

void DiagnoseConsole::on_model(const ModelRecord& probe) {
  const ProbeRecord record = probe.probe.value_or(ProbeRecord{});
  if (probe.error.empty()) {
    print(row(probe.name,
              fmt::format("ok  {:>16}  {}", results::rate_text(record), record.coverage)));
  } else {
    print(row(probe.name, "FAILED: " + results::failure_text(probe)));
  }
  if (!probe.cpu_fallbacks.empty()) {
    note(probe.name + " ran these operators on the CPU: " + join(probe.cpu_fallbacks));
  }
}

void DiagnoseConsole::print_summary(const RunRecord& run) {
  const DiagnosisRecord diagnosis = run.diagnosis.value_or(DiagnosisRecord{});
  for (const auto& [name, reason] : diagnosis.skipped) print(row(name, "skipped: " + reason));
  if (!diagnosis.readings.empty()) print(row("sensors", results::sensors_text(diagnosis)));
}

std::string DiagnoseConsole::verdict_line(const RunOutcome& outcome) const {
  const RunRecord& run = outcome.record;
  const DiagnosisRecord diagnosis = run.diagnosis.value_or(DiagnosisRecord{});
  std::vector<std::string> failed, parts;
  std::string command;
  for (const ModelRecord& probe : run.models) {
    if (!probe.error.empty()) failed.push_back(probe.name);
    if (command.empty() && probe.probe) command = probe.probe->command;
  }
  if (outcome.passed()) {
    parts = {fmt::format("PASS: {} in {} and {:.1f} s", count_of(run.models.size(), "probe"),
                         count_of(diagnosis.rounds, "round"), diagnosis.seconds)};
    if (!diagnosis.skipped.empty())
      parts.push_back(fmt::format("{} skipped", diagnosis.skipped.size()));
  } else if (!failed.empty()) {
    parts = {fmt::format("FAIL on {}: {}", place_of(run), join(failed, ", ", 4))};
  } else if (!run.stop) {
    parts = {fmt::format("FAIL on {}: it can run none of these probes", place_of(run))};
  }
  if (const std::optional<StopRecord>& stop = run.stop) {
    const std::string lead = stop->cause == "signal" ? "INTERRUPTED" : "FAIL on " + place_of(run);
    parts.push_back((parts.empty() ? lead + ": " : "") + "the diagnosis " + stop->message);
    if (command.empty() && stop->cause != "signal" && !stop->model.empty()) {
      command = run::repeat_command(settings_, run, stop->model,
                                    static_cast<uint32_t>(run.seed + stop->pass - 1));
    }
  }
  parts.push_back("results in " + outcome.directory.string());
  if (!command.empty()) parts.push_back("to repeat it: " + command);
  return join(parts, "; ");
}

}  // namespace lockstep::cli
