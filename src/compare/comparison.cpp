#include "compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "compare/discovery.h"
#include "compare/fleet.h"
#include "compare/judge.h"
#include "compare/loader.h"
#include "compare/pair.h"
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
    comparison.findings.push_back({Verdict::kDiffer, "the run holds no model"});
  }
}

/// A caution that many runs share is given once.
void add_cautions(Comparison& comparison) {
  constexpr size_t kMostShown = 20;
  std::map<std::string, std::vector<std::string>> paths_by_caution;
  for (const LoadedRun& run : comparison.runs) {
    for (const std::string& caution : cautions_about(run)) {
      paths_by_caution[caution].push_back(run.path);
    }
  }
  size_t shown = 0;
  for (const auto& [caution, paths] : paths_by_caution) {
    if (++shown > kMostShown) {
      comparison.warnings.push_back(
          fmt::format("the manifests hold {} more", paths_by_caution.size() - kMostShown));
      break;
    }
    comparison.warnings.push_back(join(paths, ", ", 3) + ": " + caution);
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

Verdict overall_verdict(const Comparison& comparison) {
  std::vector<Verdict> verdicts;
  for (const ModelOutcome& model : comparison.models) {
    if (!model.judgement.left_out) {
      verdicts.push_back(model.judgement.verdict);
    }
  }
  if (verdicts.empty()) {
    verdicts.push_back(Verdict::kNotComparable);  // nothing passes on no evidence
  }
  for (const Finding& finding : comparison.findings) {
    verdicts.push_back(finding.verdict);
  }
  for (const JudgedRun& run : comparison.run_outcomes) {
    verdicts.push_back(run.finding.verdict);
  }
  return *std::max_element(verdicts.begin(), verdicts.end());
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
  for (const LoadedRun& run : comparison.runs) {
    JudgedRun& outcome = comparison.run_outcomes.emplace_back();
    outcome.finding = run.fault.value_or(Finding{comparison.verdict, comparison.summary});
    outcome.outlier =
        run.fault || std::any_of(run.models.begin(), run.models.end(),
                                 [](const LoadedModel& model) { return model.fault.has_value(); });
  }
}

}  // namespace

Comparison compare_runs(Mode mode, std::vector<LoadedRun> runs, const CompareOptions& options) {
  Comparison comparison;
  comparison.mode = mode;
  comparison.runs = std::move(runs);
  if (mode == Mode::kFleet) {
    compare_fleet(comparison, options);
  } else {
    for (const LoadedRun& run : comparison.runs) {
      if (run.fault) {
        comparison.findings.push_back(
            {run.fault->verdict, (run.readable() ? run.path + ": " : "") + run.fault->reason});
      }
    }
    mode == Mode::kPair ? compare_pair(comparison, options) : score_run(comparison);
    warn_of_unseen_ranks(comparison);
  }
  comparison.settings = describe_setups(comparison.runs);
  add_cautions(comparison);
  comparison.verdict = overall_verdict(comparison);
  comparison.summary = summarize(comparison);
  if (mode != Mode::kFleet) {
    share_verdict_among_runs(comparison);
  }
  return comparison;
}

Comparison compare_paths(const std::vector<std::string>& paths, const CompareOptions& options) {
  const FoundRuns found = find_runs(paths);
  Mode mode = Mode::kFleet;
  if (!found.fleet) {
    mode = found.paths.size() == 1 ? Mode::kScorecard : Mode::kPair;
  }
  if (found.paths.empty() || (options.max_slowdown && mode == Mode::kScorecard)) {
    throw Error(found.paths.empty() ? "no run was given" : "--max-slowdown needs two runs or more");
  }
  Comparison comparison = compare_runs(mode, load_runs(found), options);
  comparison.warnings.insert(comparison.warnings.begin(), found.warnings.begin(),
                             found.warnings.end());
  return comparison;
}

}  // namespace lockstep::compare
