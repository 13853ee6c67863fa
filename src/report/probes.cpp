#include "report/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compare/places.h"
#include "core/statistics.h"
#include "core/text.h"
#include "report/conclusion.h"
#include "report/figures.h"
#include "results/diagnosis.h"

namespace lockstep::report {
namespace {

using Row = std::vector<TableCell>;

/// Empty if the run lacks it.
ProbeRecord probe_in(const LoadedRun& run, const std::string& name) {
  const LoadedModel* model = run.find(name);
  return model == nullptr ? ProbeRecord{} : model->record.probe.value_or(ProbeRecord{});
}

std::string whole_number(double value) {
  return plain_number(std::round(value));
}

Row scorecard_cells(const LoadedRun& run, const std::string& name) {
  const ProbeRecord probe = probe_in(run, name);
  const DiagnosisRecord none;
  const results::SensorSummary sensors =
      results::summarize_sensors(run.record.diagnosis ? *run.record.diagnosis : none, name);
  return {{probe.coverage}, {results::rate_text(probe)}, {whole_number(sensors.watts)}};
}

Row pair_cells(const Comparison& comparison, const ModelOutcome& probe) {
  const auto rate_in = [&](size_t run) {
    return TableCell{results::rate_text(probe_in(comparison.runs[run], probe.name))};
  };
  return {{probe.speed ? std::string(reading_of(probe.speed->typical)) : "-"},
          rate_in(0),
          rate_in(1),
          {probe.speed ? ratio_text(probe.speed->typical.value) + "x" : "-"}};
}

Row fleet_cells(const Comparison& comparison, const std::string& name) {
  size_t present = 0, passed = 0;
  std::vector<double> rates;
  ProbeRecord typical;
  for (const LoadedRun& run : comparison.runs) {
    const LoadedModel* model = run.find(name);
    present += model != nullptr ? 1 : 0;
    if (model == nullptr || model->fault) continue;
    ++passed;
    typical = probe_in(run, name);
    if (std::isfinite(typical.rate)) rates.push_back(typical.rate);
  }
  std::ranges::sort(rates);
  typical.rate = estimate_median(rates).median;
  return {{fmt::format("{} of {}", passed, present)},
          {results::rate_text(typical)},
          {rates.empty() ? "-" : range_text({0, rates.front(), rates.back()}, plain_number)}};
}

std::vector<Column> columns_of(Mode mode) {
  switch (mode) {
    case Mode::kScorecard:
      return {{"probe"}, {"verdict"}, {"covered"}, {"rate", true}, {"watts", true}};
    case Mode::kPair:
      return {{"probe"}, {"verdict"}, {"run B is"}, {"A", true}, {"B", true}, {"B / A", true}};
    default:
      return {{"probe"},
              {"verdict"},
              {"runs that\npassed", true},
              {"median rate", true},
              {"range", true}};
  }
}

}  // namespace

Section probes_section(const Comparison& comparison) {
  Section section = {"Probes", {columns_of(comparison.mode), {}}};
  for (const ModelOutcome& probe : comparison.models) {
    Row row = comparison.mode == Mode::kScorecard ? scorecard_cells(comparison.runs[0], probe.name)
              : comparison.mode == Mode::kPair    ? pair_cells(comparison, probe)
                                                  : fleet_cells(comparison, probe.name);
    row.insert(row.begin(),
               {{probe.name},
                {verdict_words(comparison, finding_of(probe.judgement)), probe.judgement.verdict}});
    section.table.rows.push_back(std::move(row));
  }
  return section;
}

Section sensors_section(const Comparison& comparison) {
  constexpr size_t kMostShown = 16;
  Section section = {"Sensors",
                     {{{"run"},
                       {"throttled by"},
                       {"peak C", true},
                       {"watts", true},
                       {"limit", true},
                       {"MHz", true}},
                      {}}};
  std::multimap<double, const LoadedRun*, std::greater<>> by_heat;
  for (const LoadedRun& run : comparison.runs) {
    if (std::isfinite(run.sensors.peak_celsius)) by_heat.emplace(run.sensors.peak_celsius, &run);
  }
  for (const auto& [celsius, run] : by_heat) {
    if (section.table.rows.size() == kMostShown) break;
    const results::SensorSummary& sensors = run->sensors;
    const std::optional<DiagnosisRecord>& diagnosis = run->record.diagnosis;
    section.table.rows.push_back(
        {{short_place(*run)},
         {sensors.throttled_by.empty() ? "-" : join(sensors.throttled_by)},
         {whole_number(celsius)},
         {whole_number(sensors.watts)},
         {whole_number(diagnosis ? diagnosis->power_limit_watts : kNotMeasured)},
         {whole_number(sensors.clock_mhz)}});
  }
  section.caption = std::string("watts, MHz: medians over the whole run.") +
                    (by_heat.size() > kMostShown ? " Only the hottest cards are shown." : "");
  return section;
}

Section hot_section(const Comparison& comparison) {
  Section section = {"Hot cards"};
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const std::string& hot = comparison.run_outcomes[run].hot;
    if (!hot.empty()) section.items.push_back(place_of(comparison.runs[run]) + ": " + hot);
  }
  return section;
}

std::vector<std::string> skip_notes(const Comparison& comparison) {
  std::map<std::pair<std::string, std::string>, compare::Group> runs_by_skip;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (const std::optional<DiagnosisRecord>& diagnosis = comparison.runs[run].record.diagnosis) {
      for (const auto& [name, reason] : diagnosis->skipped)
        runs_by_skip[{name, reason}].push_back(run);
    }
  }
  std::vector<std::string> notes;
  for (const auto& [skip, runs] : runs_by_skip) {
    const bool by_all = runs.size() == comparison.runs.size();
    notes.push_back(fmt::format("{}: skipped{}, because {}", skip.first,
                                by_all ? "" : " by " + places_of(comparison.runs, runs),
                                skip.second));
  }
  return notes;
}

}  // namespace lockstep::report
