#include "compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compare/discovery.h"
#include "compare/loader.h"
#include "compare/places.h"
#include "compare/stages.h"
#include "core/suggestion.h"
#include "core/text.h"
#include "lockstep/error.h"

namespace lockstep::compare {
namespace {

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

/// A name that no run has is a slip of the hand, not a fault of every machine.
void check_only(const std::vector<LoadedRun>& runs, const std::vector<std::string>& only) {
  const auto readable = std::ranges::find_if(runs, &LoadedRun::readable);
  for (const std::string& name : only) {
    const auto requested_it = [&](const LoadedRun& run) {
      return std::ranges::count(run.manifest.requested, name) > 0;
    };
    if (readable != runs.end() && std::ranges::none_of(runs, requested_it)) {
      throw Error(fmt::format("--only: no run has a model '{}'; {}", name,
                              suggest(name, readable->manifest.requested)));
    }
  }
}

const RunKind& usual_kind(const Comparison& comparison) {
  const std::vector<Group> kinds =
      group_by(comparison.runs_where(
                   [](const LoadedRun& run) { return run.asked && !run.manifest.items.empty(); }),
               [&](size_t run) { return comparison.runs[run].manifest.kind().name; });
  return kinds.empty() ? kTrainingKind : comparison.runs[kinds[0][0]].manifest.kind();
}

}  // namespace

Comparison compare_runs(Layout layout, std::vector<LoadedRun> runs, const CompareOptions& options,
                        const std::vector<std::string>& unexplained) {
  Comparison comparison;
  comparison.layout = layout;
  comparison.options = options;
  comparison.runs = std::move(runs);
  count_copies_once(comparison);
  if (const std::string text = "no run was found in " + join(unexplained, ", ", 10);
      !unexplained.empty() && !fail_if_strict(comparison, {{.message = text}})) {
    comparison.warnings.push_back(text);
  }
  if (comparison.has_baseline()) {
    std::ranges::stable_sort(comparison.runs, {}, [](const LoadedRun& run) {
      return run.trusted ? -HUGE_VAL : run.started.value_or(HUGE_VAL);
    });
  }
  comparison.kind = &usual_kind(comparison);
  comparison.rows.resize(comparison.runs.size());
  for (const auto stage : {match_baselines, check_launches, find_stale_runs, judge_items,
                           place_wrong_calls, measure_pair, list_failures, find_gaps, check_cards,
                           assess_scaling, find_slow_runs, add_cautions, conclude}) {
    stage(comparison);
  }
  comparison.settings = describe_setups(comparison.runs);
  return comparison;
}

Comparison compare_paths(const std::vector<std::string>& paths, CompareOptions options) {
  std::vector<FoundRuns> found;
  if (!options.baseline.empty()) found.push_back(find_runs(options.baseline));
  for (const std::string& path : paths) found.push_back(find_runs(path));
  // One run that only directories of runs follow is their baseline.
  const auto folders = std::ranges::count(found, true, &FoundRuns::fleet);
  if (options.baseline.empty() && folders > 0 && folders + 1 == std::ssize(found) &&
      !found[0].fleet) {
    options.baseline = paths[0];
  }
  Layout layout = found.size() == 1 ? Layout::kScorecard : Layout::kPair;
  if (folders > 0 || found.size() > 2 || !options.baseline.empty()) layout = Layout::kFleet;
  if (options.max_slowdown && layout == Layout::kScorecard) {
    throw Error("--max-slowdown needs two runs or more");
  }

  std::vector<std::string> all, unexplained;
  for (const FoundRuns& some : found) {
    all.insert(all.end(), some.paths.begin(), some.paths.end());
    unexplained.insert(unexplained.end(), some.unexplained.begin(), some.unexplained.end());
  }
  std::vector<LoadedRun> runs = load_runs(all, options.only);
  check_only(runs, options.only);
  for (size_t argument = 0, index = 0; argument < found.size(); ++argument) {
    for (const size_t end = index + found[argument].paths.size(); index < end; ++index) {
      LoadedRun& run = runs[index];
      run.trusted = argument == 0 && !options.baseline.empty();
      run.asked = !run.trusted;
      run.in_fleet = found[argument].fleet ||
                     (run.asked && layout == Layout::kFleet && run.manifest.kind().checks_health);
    }
  }
  return compare_runs(layout, std::move(runs), options, unexplained);
}

void add_own_failure(Comparison& comparison, const std::string& message) {
  comparison.findings.push_back(
      {.what = {Verdict::kUnreadable, Culprit::kRequest, "compare failed: " + message},
       .advice = "Mend the command, and compare again."});
  conclude(comparison);
}

}  // namespace lockstep::compare
