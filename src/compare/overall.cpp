#include "compare/overall.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compare/probes.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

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
      fleet
          ? count_of(comparison.runs.size(), "run")
          : count_of(comparison.models.size() + comparison.not_shared.size(), row_noun(comparison));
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
        std::ranges::any_of(run.models, [](const LoadedModel& model) {
          return model.fault && !model.fault->excused;
        });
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

}  // namespace

void conclude(Comparison& comparison) {
  if (comparison.mode == Mode::kFleet) {
    charge_runs(comparison);
  }
  decide(comparison);
  comparison.summary = summarize(comparison);
  if (comparison.mode != Mode::kFleet) {
    share_verdict_among_runs(comparison);
  }
}

}  // namespace lockstep::compare
