#include <fmt/format.h>

#include <cmath>
#include <map>

#include "core/text.h"
#include "report/actions.h"
#include "report/escape.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

using Labels = std::vector<std::pair<const char*, std::string>>;

Labels with(Labels labels, const char* name, std::string_view value) {
  labels.emplace_back(name, value);
  return labels;
}

class Gauges {
 public:
  /// What was not measured is left out, and so is a repeat of a series, which spoils a whole file.
  void set(const std::string& name, const char* help, const Labels& labels, double value) {
    if (!std::isfinite(value)) {
      return;
    }
    std::vector<std::string> pairs;
    for (const auto& [label, text] : labels) {
      if (!text.empty()) {
        pairs.push_back(fmt::format("{}=\"{}\"", label, escape_prometheus(text)));
      }
    }
    Family& family = families_["lockstep_" + name];
    family.help = help;
    family.series.emplace(pairs.empty() ? "" : '{' + join(pairs, ",") + '}', value);
  }

  std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", name, family.help);
      for (const auto& [labels, value] : family.series) {
        text += fmt::format("{}{} {}\n", name, labels, value);
      }
    }
    return text;
  }

 private:
  struct Family {
    std::string help;
    std::map<std::string, double> series;  // by their labels
  };

  std::map<std::string, Family> families_;
};

void add_run(Gauges& gauges, const LoadedRun& run, const RunRow& outcome) {
  const MachineRecord& machine = run.manifest.machine;
  const Labels labels = {{"run", run.path}, {"host", machine.host}, {"gpu_uuid", machine.gpu_uuid}};
  gauges.set("run_passed", "1 if the run's verdict is identical or agree.", labels,
             is_pass(outcome.verdict) ? 1 : 0);
  gauges.set("run_start_time_seconds", "When the run started, since 1970.", labels,
             run.started.value_or(kNotMeasured));
  gauges.set("run_speed_ratio",
             "Speed over that of the baseline, or of a typical run on the same device.", labels,
             outcome.speed.value_or(Interval{}).value);
  gauges.set("run_memory_ratio", "The largest of any model's peak memory over the baseline's.",
             labels, outcome.memory_ratio);
  if (const std::optional<EccCounts>& ecc = machine.ecc_after) {
    for (const auto& [kind, count] :
         {std::pair{"corrected", ecc->corrected}, {"uncorrected", ecc->uncorrected}}) {
      gauges.set("gpu_ecc_errors", "Memory errors over the card's life, at the run's end.",
                 with(labels, "kind", kind), static_cast<double>(count));
    }
  }
  gauges.set("gpu_peak_celsius", "The card's highest temperature in a diagnosis.", labels,
             run.sensors.peak_celsius);
  for (const Item& item : run.manifest.items) {
    const Labels own = with(labels, run.manifest.kind().noun, item.name);
    if (item.training) {
      gauges.set("step_seconds", "The median time of a training step.", own, 1 / item.rate.typical);
    } else {
      gauges.set("probe_rate", "A probe's median rate.", with(own, "unit", item.rate.unit),
                 item.rate.typical);
    }
  }
}

}  // namespace

std::string prometheus_report(const Comparison& comparison) {
  Gauges gauges;
  gauges.set("passed", "1 if the overall verdict is identical or agree.", {},
             is_pass(comparison.verdict) ? 1 : 0);
  gauges.set("verdict_info", "The overall verdict, and its cause.",
             with(with({}, "verdict", words_of(comparison.verdict).name), "cause",
                  words_of(comparison.verdict).cause),
             1);
  gauges.set("missing_ranks", "Ranks that left no results.", {},
             static_cast<double>(comparison.missing_ranks.size()));
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    // A baseline would raise every alert on the age of a run.
    if (comparison.runs[run].asked) add_run(gauges, comparison.runs[run], comparison.rows[run]);
  }
  for (const Action& machine : bad_machines(comparison)) {
    gauges.set("host_failed", "1 for each host that is at fault, with its gravest cause.",
               with({{"host", machine.host}}, "cause", words_of(machine.verdict).cause),
               machine.host.empty() ? kNotMeasured : 1);
  }
  return gauges.text();
}

}  // namespace lockstep::report
