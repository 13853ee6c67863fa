#include "compare/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compare/grouping.h"
#include "results/diagnosis.h"

namespace lockstep::compare {
namespace {

// The cards of one healthy server differ by about ten degrees, with their place in its air flow.
constexpr double kHotterCelsius = 15;

}  // namespace

std::optional<Finding> probe_fault(const ModelRecord& model) {
  const ProbeRecord probe = model.probe.value_or(ProbeRecord{});
  const bool wrong = model.wrong_result || probe.failed_seed;
  if (wrong || !model.error.empty()) {
    return Finding{Verdict::kDiffer,
                   fmt::format("failed: {}{}{}", results::failure_text(model),
                               probe.command.empty() ? "" : ". To repeat it: ", probe.command),
                   wrong ? Cause::kWrongResult : Cause::kUnfinished};
  }
  if (probe.rounds < 1 || probe.checked < 1) {
    return Finding{Verdict::kDiffer, "checked nothing", Cause::kUnfinished};
  }
  return std::nullopt;
}

bool holds_only_diagnoses(const Comparison& comparison) {
  const auto is_diagnosis = [](const LoadedRun& run) { return run.record.diagnosis.has_value(); };
  return std::ranges::any_of(comparison.runs, is_diagnosis) &&
         std::ranges::all_of(comparison.runs, [&](const LoadedRun& run) {
           return is_diagnosis(run) || run.models.empty();
         });
}

const char* row_noun(const Comparison& comparison) {
  return holds_only_diagnoses(comparison) ? "probe" : "model";
}

void find_hot_cards(Comparison& comparison) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  const Group measured = indices_where(
      runs.size(), [&](size_t run) { return std::isfinite(runs[run].sensors.peak_celsius); });
  // A longer diagnosis warms a card more.
  const auto kind_of = [&](size_t run) {
    const RunRecord& record = runs[run].record;
    return fmt::format("{} {}", record.device_name,
                       record.diagnosis ? record.diagnosis->seconds_allowed : 0);
  };
  for (const Group& peers : group_by(measured, kind_of)) {
    std::vector<double> peaks;
    for (const size_t run : peers) peaks.push_back(runs[run].sensors.peak_celsius);
    std::ranges::sort(peaks);
    // Of an even number, the cooler of the middle two is typical, so one of two can be hot.
    const double typical = peaks[(peaks.size() - 1) / 2];
    for (const size_t run : peers) {
      const results::SensorSummary& sensors = runs[run].sensors;
      std::string& hot = comparison.run_outcomes[run].hot;
      if (sensors.peak_celsius >= typical + kHotterCelsius) {
        hot = fmt::format("hot among the runs on {}: {:.0f} °C, where {:.0f} °C is typical",
                          runs[run].record.device_name, sensors.peak_celsius, typical);
      } else if (std::ranges::count(sensors.throttled_by, results::kHeat) > 0) {
        hot = fmt::format("hot: it reached {:.0f} °C, and slowed its clocks", sensors.peak_celsius);
      }
    }
  }
}

}  // namespace lockstep::compare
