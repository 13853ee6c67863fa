#include "compare/slow_runs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compare/grouping.h"
#include "compare/judge.h"
#include "compare/places.h"
#include "compare/probes.h"
#include "compare/ranks.h"

namespace lockstep::compare {
namespace {

/// One run's speeds over those of the typical runs of its kind.
struct Standing {
  std::vector<SpeedRatio> ratios;
  bool other_path = false;
  bool fewer_threads = false;
};

bool is_timed(const LoadedModel& model) {
  return std::isfinite(model.record.steps_per_second) && model.record.steps_per_second > 0;
}

/// Of an even number, the faster of the middle two is typical, so one of two can be slow.
size_t typical_of(const std::vector<LoadedRun>& runs, const Group& peers, const std::string& name) {
  std::multimap<std::pair<double, double>, size_t> by_rate;
  for (const size_t run : peers) {
    const ModelRecord& model = runs[run].find(name)->record;
    by_rate.emplace(std::pair(step_rate(model).value, model.steps_per_second), run);
  }
  return std::next(by_rate.begin(), std::ssize(by_rate) / 2)->second;
}

void measure_against(const Subject& typical, const std::vector<LoadedRun>& runs, const Group& peers,
                     std::optional<double> noise, std::vector<Standing>& standings) {
  const std::string& name = typical.model.record.name;
  for (const size_t run : peers) {
    const Subject subject = {runs[run].record, *runs[run].find(name)};
    const auto ratio = compare_speed(typical.model.record, subject.model.record,
                                     process_noise(typical.run, subject.run, noise));
    if (ratio && !different_work(typical, subject)) {
      Standing& standing = standings[run];
      standing.ratios.push_back(*ratio);
      standing.other_path |= subject.model.record.path != typical.model.record.path;
      standing.fewer_threads |= subject.run.machine.threads < typical.run.machine.threads;
    }
  }
}

std::vector<Standing> standings_of(const Comparison& comparison, std::optional<double> noise) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  std::vector<Standing> standings(runs.size());
  for (const ModelOutcome& outcome : comparison.models) {
    const Group timed = indices_where(runs.size(), [&](size_t run) {
      const LoadedModel* model = runs[run].find(outcome.name);
      return model != nullptr && !model->fault && is_timed(*model);
    });
    const auto kind_of = [&](size_t run) {
      const RunRecord& record = runs[run].record;
      return fmt::format("{} {} {} {} {} {} {}", record.device_name, record.precision.compute,
                         record.shards, ranks_together(record), record.batch, record.t_len,
                         runs[run].find(outcome.name)->record.n_params);
    };
    const auto measure = [&](size_t typical, const Group& peers) {
      measure_against({runs[typical].record, *runs[typical].find(outcome.name)}, runs, peers, noise,
                      standings);
    };
    if (!comparison.has_baseline) {
      for (const Group& peers : group_by(timed, kind_of)) {
        if (peers.size() > 1) {
          measure(typical_of(runs, peers, outcome.name), peers);
        }
      }
    } else if (!timed.empty() && timed[0] == 0) {
      measure(0, timed);
    }
  }
  return standings;
}

std::string slow_text(const Comparison& comparison, size_t run, const Standing& standing,
                      const std::string& slowdown) {
  return fmt::format("{}: {}{}{}",
                     comparison.has_baseline
                         ? "slower than the baseline"
                         : "slow among the runs on " + comparison.runs[run].record.device_name,
                     slowdown, standing.other_path ? "; it ran a different path" : "",
                     standing.fewer_threads ? "; it had fewer threads" : "");
}

/// Probes time different parts of a card, so one alone can make it slow.
std::optional<std::string> slowdown_of(const Standing& standing, bool of_each, double limit) {
  return of_each ? any_slowdown(standing.ratios, limit)
                 : mean_slowdown(mean_speed(standing.ratios), limit);
}

/// Against a baseline each model is gated, as in a pair. Among peers only the means are.
void apply_gate(Comparison& comparison, size_t run, const Standing& standing, double limit) {
  Gate gate = gate_for(standing.ratios, limit);
  const bool of_each = comparison.has_baseline || comparison.runs[run].record.diagnosis;
  gate.one_model = of_each ? gate.one_model : kNotMeasured;
  if (!comparison.gate || gate.mean > comparison.gate->mean) {
    comparison.gate = gate;
  }
  if (const auto slowdown = slowdown_of(standing, of_each, limit)) {
    JudgedRun& outcome = comparison.run_outcomes[run];
    outcome.slow = slow_text(comparison, run, standing, *slowdown);
    comparison.findings.push_back({Verdict::kSlower, outcome.slow, Cause::kSlow, run});
  }
}

}  // namespace

void find_slow_runs(Comparison& comparison, const CompareOptions& options) {
  const std::optional<double> max_slowdown = options.max_slowdown;
  const std::vector<Standing> standings = standings_of(comparison, options.noise);
  Group untimed;
  for (size_t run = 0; run < standings.size(); ++run) {
    const Standing& standing = standings[run];
    const std::vector<LoadedModel>& models = comparison.runs[run].models;
    const bool all_timed = std::ranges::all_of(models, [](const LoadedModel& model) {
      return is_timed(model) || !should_be_timed(model.record);
    });
    if (standing.ratios.empty() || !all_timed) {
      untimed.push_back(run);
    }
    if (standing.ratios.empty()) {
      continue;
    }
    JudgedRun& outcome = comparison.run_outcomes[run];
    outcome.speed = mean_speed(standing.ratios).typical;
    if (const auto slowdown =
            slowdown_of(standing, comparison.runs[run].record.diagnosis.has_value(), 0)) {
      outcome.slow = slow_text(comparison, run, standing, *slowdown);
    }
    if (max_slowdown && (run > 0 || !comparison.has_baseline)) {
      apply_gate(comparison, run, standing, *max_slowdown);
    }
  }
  if (max_slowdown && !untimed.empty()) {
    comparison.findings.push_back(
        {Verdict::kNotComparable,
         fmt::format("--max-slowdown cannot judge {}: a timing is missing, or {}",
                     places_of(comparison.runs, untimed),
                     comparison.has_baseline
                         ? "the baseline did other work"
                         : "no other run did the same work on the same device")});
  }
}

}  // namespace lockstep::compare
