#include "compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compare/bystanders.h"
#include "compare/copies.h"
#include "compare/discovery.h"
#include "compare/fleet.h"
#include "compare/judge.h"
#include "compare/loader.h"
#include "compare/machine_checks.h"
#include "compare/memory.h"
#include "compare/overall.h"
#include "compare/pair.h"
#include "compare/places.h"
#include "compare/probes.h"
#include "compare/ranks.h"
#include "compare/scaling.h"
#include "compare/slow_runs.h"
#include "compare/strict.h"
#include "core/suggestion.h"
#include "core/text.h"
#include "lockstep/error.h"

namespace lockstep::compare {
namespace {

void score_run(Comparison& comparison) {
  const LoadedRun& run = comparison.runs.front();
  for (const LoadedModel& model : run.models) {
    ModelOutcome& outcome = comparison.models.emplace_back();
    outcome.name = model.record.name;
    outcome.judgement = judge_alone(model);
    outcome.shown_runs = {0};
  }
  if (run.readable() && run.models.empty()) {
    comparison.findings.push_back({Verdict::kDiffer, "the run holds no model", Cause::kMissing});
  }
}

/// A caution that many runs share is given once.
void add_cautions(Comparison& comparison) {
  constexpr size_t kMostShown = 20;
  std::map<std::string, Group> runs_by_caution;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    for (const std::string& caution : cautions_about(comparison.runs[run])) {
      runs_by_caution[caution].push_back(run);
    }
  }
  Group others;
  size_t shown = 0;
  for (const auto& [caution, runs] : runs_by_caution) {
    if (++shown <= kMostShown) {
      comparison.warnings.push_back(places_of(comparison.runs, runs) + ": " + caution);
    } else {
      others.insert(others.end(), runs.begin(), runs.end());
    }
  }
  if (!others.empty()) {
    comparison.warnings.push_back(fmt::format("{} more are in the manifests of {}",
                                              shown - kMostShown,
                                              places_of(comparison.runs, others)));
  }
}

/// `compare job/rank-*` names only the ranks that survived, and two of them make no fleet.
void warn_of_unseen_ranks(Comparison& comparison) {
  for (const LoadedRun& run : comparison.runs) {
    if (run.record.rank && run.record.rank->world_size > std::ssize(comparison.runs)) {
      comparison.warnings.push_back(fmt::format(
          "{} is one of {} ranks, and this verdict does not cover them all. To find ranks that "
          "failed or are missing, compare the directory above it",
          run.path, run.record.rank->world_size));
      return;
    }
  }
}

void compare_few(Comparison& comparison, const CompareOptions& options) {
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (const std::optional<Finding>& fault = comparison.runs[run].fault) {
      comparison.findings.emplace_back(*fault).run = run;
    }
  }
  comparison.mode == Mode::kPair ? compare_pair(comparison, options) : score_run(comparison);
  warn_of_unseen_ranks(comparison);
}

/// A name that no run has is a slip of the hand, not a fault of every machine.
void check_only(const std::vector<LoadedRun>& runs, const std::vector<std::string>& only) {
  const auto readable = std::ranges::find_if(runs, &LoadedRun::readable);
  for (const std::string& name : only) {
    const auto requested_it = [&](const LoadedRun& run) {
      return std::ranges::count(run.record.requested, name) > 0;
    };
    if (readable != runs.end() && std::ranges::none_of(runs, requested_it)) {
      throw Error(fmt::format("--only: no run has a model '{}'; {}", name,
                              suggest(name, readable->record.requested)));
    }
  }
}

}  // namespace

Comparison compare_runs(Mode mode, std::vector<LoadedRun> runs, const CompareOptions& options,
                        const std::vector<std::string>& unexplained) {
  Comparison comparison;
  comparison.mode = mode;
  comparison.has_baseline = !options.baseline.empty();
  comparison.runs = std::move(runs);
  const bool first_has_copy = count_copies_once(comparison, options.strict);
  if (!unexplained.empty()) {
    add_unexplained(comparison, "no run was found in " + join(unexplained, ", ", 10),
                    options.strict);
  }
  if (comparison.has_baseline) {
    std::stable_sort(comparison.runs.begin() + 1, comparison.runs.end(),
                     [](const LoadedRun& a, const LoadedRun& b) {
                       return a.started.value_or(HUGE_VAL) < b.started.value_or(HUGE_VAL);
                     });
  }
  comparison.run_outcomes.resize(comparison.runs.size());
  if (mode == Mode::kFleet) {
    excuse_stopped_ranks(comparison);
    compare_fleet(comparison);
    // A baseline's own launch matters only if it is among the runs that were asked about.
    check_launches(comparison, comparison.has_baseline && !first_has_copy ? 1 : 0);
    find_slow_runs(comparison, options);
  } else {
    compare_few(comparison, options);
  }
  assess_scaling(comparison, options);
  find_hot_cards(comparison);
  recall_earlier_failures(comparison);
  find_lost_gpus(comparison, options.strict);
  if (options.strict) {
    find_gaps(comparison);
  }
  if (mode == Mode::kPair || comparison.has_baseline) {
    compare_memory(comparison);
  }

  comparison.settings = describe_setups(comparison.runs);
  add_cautions(comparison);
  conclude(comparison);
  return comparison;
}

Comparison compare_paths(const std::vector<std::string>& paths, CompareOptions options) {
  const FoundRuns found = find_runs(paths, options.baseline);
  Mode mode = Mode::kFleet;
  if (!found.fleet) {
    mode = found.paths.size() == 1 ? Mode::kScorecard : Mode::kPair;
  }
  if (found.paths.empty() || (options.max_slowdown && mode == Mode::kScorecard)) {
    throw Error(found.paths.empty() ? "no run was given" : "--max-slowdown needs two runs or more");
  }
  options.baseline = found.has_baseline ? found.paths[0] : "";
  std::vector<LoadedRun> runs = load_runs(found.paths, options.only);
  check_only(runs, options.only);
  return compare_runs(mode, std::move(runs), options, found.unexplained);
}

}  // namespace lockstep::compare
