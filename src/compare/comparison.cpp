#include "compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compare/copies.h"
#include "compare/discovery.h"
#include "compare/fleet.h"
#include "compare/judge.h"
#include "compare/loader.h"
#include "compare/pair.h"
#include "compare/places.h"
#include "compare/ranks.h"
#include "compare/run_checks.h"
#include "compare/slow_runs.h"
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

/// A finding under `--strict`, and otherwise a warning.
void add_unexplained(Comparison& comparison, const std::string& text, bool strict) {
  if (strict) {
    comparison.findings.push_back({Verdict::kDiffer, "--strict: " + text, Cause::kMissing});
  } else {
    comparison.warnings.push_back(text);
  }
}

/// A run that counted twice could make a majority, so a fleet keeps only the first. Returns whether
/// the first run was found again.
bool count_copies_once(Comparison& comparison, bool strict) {
  std::vector<LoadedRun>& runs = comparison.runs;
  std::vector<Group> copies =
      group_by(all_indices(runs.size()), [&](size_t run) { return identity_of(runs[run]); });
  std::ranges::sort(copies);
  for (const Group& group : copies) {
    // A baseline is often one of the runs that it is held against.
    const bool expected =
        comparison.has_baseline && group[0] == 0 && group.size() == 2 && copies.size() > 1;
    if (group.size() > 1 && !expected) {
      add_unexplained(
          comparison,
          fmt::format("{}: the same run as {}, or a copy of it. It counts once: comparing a run "
                      "with itself proves nothing",
                      places_of(runs, Group(group.begin() + 1, group.end())), runs[group[0]].path),
          strict);
    }
  }
  if (comparison.mode == Mode::kFleet) {
    std::vector<LoadedRun> distinct;
    distinct.reserve(copies.size());
    for (const Group& group : copies) {
      distinct.push_back(std::move(runs[group[0]]));
    }
    runs = std::move(distinct);
  }
  return copies.front().size() > 1;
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

void decide(Comparison& comparison) {
  std::vector<Finding> findings;
  for (const ModelOutcome& model : comparison.models) {
    if (!model.judgement.left_out) {
      findings.push_back(finding_of(model.judgement));
    }
  }
  if (findings.empty()) {
    findings.emplace_back();  // not comparable: nothing passes on no evidence
  }
  findings.insert(findings.end(), comparison.findings.begin(), comparison.findings.end());
  for (size_t run = 0; comparison.mode == Mode::kFleet && run < comparison.runs.size(); ++run) {
    findings.push_back(comparison.run_outcomes[run].finding);
  }
  const Finding gravest = std::ranges::max(findings, is_less_grave);
  comparison.verdict = gravest.verdict;
  comparison.cause = cause_of(gravest);
}

/// "16 models: 14 agree, 2 left out", or the same of a fleet's runs.
std::string tally(const Comparison& comparison) {
  std::map<Verdict, size_t> counts;
  size_t left_out = comparison.not_shared.size();
  const bool fleet = comparison.mode == Mode::kFleet;
  if (fleet) {
    for (const JudgedRun& run : comparison.run_outcomes) {
      ++counts[run.finding.verdict];
    }
  } else {
    for (const ModelOutcome& model : comparison.models) {
      ++(model.judgement.left_out ? left_out : counts[model.judgement.verdict]);
    }
  }
  std::vector<std::string> parts;
  for (auto count = counts.rbegin(); count != counts.rend(); ++count) {
    parts.push_back(fmt::format("{} {}", count->second, name_of(count->first)));
  }
  if (!fleet && left_out > 0) {
    parts.push_back(fmt::format("{} left out", left_out));
  }
  const std::string whole =
      fleet ? count_of(comparison.runs.size(), "run")
            : count_of(comparison.models.size() + comparison.not_shared.size(), "model");
  return parts.empty() ? "nothing was compared" : whole + ": " + join(parts);
}

/// Says so where the tally alone would not explain the verdict.
std::string summarize(const Comparison& comparison) {
  const bool has_own_cause =
      std::any_of(comparison.findings.begin(), comparison.findings.end(),
                  [&](const Finding& finding) { return finding.verdict == comparison.verdict; });
  return tally(comparison) + (has_own_cause ? "; see the findings" : "");
}

/// Two runs cannot outvote each other, so a run is an outlier only if it failed by itself.
void share_verdict_among_runs(Comparison& comparison) {
  for (size_t index = 0; index < comparison.runs.size(); ++index) {
    const LoadedRun& run = comparison.runs[index];
    JudgedRun& outcome = comparison.run_outcomes[index];
    outcome.finding =
        run.fault.value_or(Finding{comparison.verdict, comparison.summary, comparison.cause});
    outcome.outlier =
        std::ranges::any_of(comparison.findings,
                            [&](const Finding& finding) { return finding.run == index; }) ||
        std::ranges::any_of(run.models,
                            [](const LoadedModel& model) { return model.fault.has_value(); });
  }
}

/// In a fleet, a run's verdict takes in the findings against it.
void charge_runs(Comparison& comparison) {
  for (const Finding& finding : comparison.findings) {
    if (finding.run) {
      JudgedRun& outcome = comparison.run_outcomes[*finding.run];
      const bool had_failed = exit_code(outcome.finding.verdict) != 0;
      std::string reason = (had_failed ? outcome.finding.reason + "; " : "") + finding.reason;
      outcome.finding = std::max(outcome.finding, finding, is_less_grave);
      outcome.finding.reason = std::move(reason);
      outcome.outlier = true;
    }
  }
  for (size_t run = comparison.runs.size() - 1; comparison.has_baseline && run > 0; --run) {
    comparison.first_bad = comparison.run_outcomes[run].outlier ? run : comparison.first_bad;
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
    compare_fleet(comparison);
    // A baseline's own launch matters only if it is among the runs that were asked about.
    check_launches(comparison, comparison.has_baseline && !first_has_copy ? 1 : 0);
    find_slow_runs(comparison, options);
  } else {
    compare_few(comparison, options);
  }
  recall_earlier_failures(comparison);
  find_lost_gpus(comparison, options.strict);
  if (options.strict) {
    find_gaps(comparison);
  }
  if (mode == Mode::kPair || comparison.has_baseline) {
    compare_memory(comparison);
  }
  if (mode == Mode::kFleet) {
    charge_runs(comparison);
  }
  comparison.settings = describe_setups(comparison.runs);
  add_cautions(comparison);
  decide(comparison);
  comparison.summary = summarize(comparison);
  if (mode != Mode::kFleet) {
    share_verdict_among_runs(comparison);
  }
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
