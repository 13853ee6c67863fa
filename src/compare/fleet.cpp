#include "compare/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "compare/grouping.h"
#include "compare/judge.h"
#include "compare/places.h"
#include "compare/vote.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

/// Cells that decide nothing rank below every other.
int gravity_of(const std::optional<Cell>& cell) {
  if (!cell) {
    return -2;
  }
  return cell->judgement.left_out ? -1 : static_cast<int>(cell->judgement.verdict);
}

/// Among equal verdicts, one that rests on the losses alone stands for the rest, being the weakest.
size_t gravest_cell(const std::vector<std::optional<Cell>>& cells) {
  const auto rank_of = [](const std::optional<Cell>& cell) {
    return std::tuple(gravity_of(cell), cell ? cell->judgement.cause : Cause::kNone,
                      cell && cell->judgement.evidence == Evidence::kLosses);
  };
  const auto less_grave = [&](const auto& a, const auto& b) { return rank_of(a) < rank_of(b); };
  return std::max_element(cells.begin(), cells.end(), less_grave) - cells.begin();
}

ModelOutcome outcome_of_model(const std::vector<LoadedRun>& runs, const std::string& name,
                              const Vote& vote) {
  const size_t gravest = gravest_cell(vote.cells);
  ModelOutcome outcome;
  outcome.name = name;
  outcome.bit_groups = vote.bit_groups;
  outcome.judgement = vote.cells[gravest].value_or(Cell{}).judgement;
  outcome.judgement.notes.clear();
  Group blamed;
  size_t counterpart = vote.typical_run.value_or(gravest);
  for (size_t run = 0; run < runs.size(); ++run) {
    const std::optional<Cell>& cell = vote.cells[run];
    if (!cell) {
      continue;
    }
    if (cell->blame != Blame::kNone) {
      blamed.push_back(run);
    }
    if (counterpart == gravest &&
        bits_of(*runs[run].find(name)) != bits_of(*runs[gravest].find(name))) {
      counterpart = run;
    }
  }
  outcome.shown_runs = counterpart == gravest ? Group{gravest} : Group{counterpart, gravest};
  if (vote.no_majority) {
    outcome.judgement.reason =
        "there is no majority, so no run can be blamed: " + outcome.judgement.reason;
  } else if (!blamed.empty()) {
    outcome.judgement.reason = "it fails in " + places_of(runs, blamed);
  }
  return outcome;
}

/// Notes that runs share, such as early drift, are given once for each model.
void add_cell_notes(const std::vector<LoadedRun>& runs, const Vote& vote, ModelOutcome& outcome) {
  constexpr size_t kMostShown = 3;
  const auto note_of = [&](size_t run) {
    const Judgement judgement = vote.cells[run].value_or(Cell{}).judgement;
    return judgement.left_out ? "left out: " + judgement.reason : join(judgement.notes, "; ");
  };
  auto groups = group_by(
      indices_where(runs.size(), [&](size_t run) { return !note_of(run).empty(); }), note_of);
  groups.resize(std::min(groups.size(), kMostShown));
  for (const Group& group : groups) {
    const std::string more = group.size() > 1 ? fmt::format(" and {} more", group.size() - 1) : "";
    outcome.judgement.notes.push_back(runs[group[0]].path + more + ": " + note_of(group[0]));
  }
}

void add_model(Comparison& comparison, const std::string& name) {
  Vote vote = vote_on_model(comparison.runs, name, comparison.has_baseline);
  const Group holders = indices_where(comparison.runs.size(), [&](size_t run) {
    return comparison.runs[run].find(name) != nullptr;
  });
  if (vote.typical_run && !vote.cells[*vote.typical_run]) {  // it matched no other run
    if (holders.size() == 1 && comparison.runs.size() > 1) {
      comparison.not_shared.push_back(name);
      return;
    }
    vote.cells[*vote.typical_run] =
        Cell{judge_alone(*comparison.runs[*vote.typical_run].find(name))};
  }
  ModelOutcome& outcome =
      comparison.models.emplace_back(outcome_of_model(comparison.runs, name, vote));
  add_cell_notes(comparison.runs, vote, outcome);
  const auto readable =
      static_cast<size_t>(std::count_if(comparison.runs.begin(), comparison.runs.end(),
                                        [](const LoadedRun& run) { return run.readable(); }));
  if (holders.size() < readable) {
    outcome.judgement.notes.push_back(
        fmt::format("only {} of the {} runs share it; the others did not request it",
                    holders.size(), readable));
  }
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    comparison.run_outcomes[run].cells.push_back(std::move(vote.cells[run]));
  }
}

/// Models that fail for one reason are named together. Those that an unfinished run never reached
/// are not, so that the ranks of a dead node read alike.
std::vector<std::string> reasons_against(const LoadedRun& run, const JudgedRun& outcome,
                                         const std::vector<ModelOutcome>& models) {
  const auto reason_of = [&](size_t model) {
    const auto [judgement, blame] = outcome.cells[model].value_or(Cell{});
    if (blame == Blame::kBaseline) {
      return "against the baseline: " + judgement.reason;
    }
    return (blame == Blame::kMajority ? "outside the majority: " : "") + judgement.reason;
  };
  const Group failed = indices_where(models.size(), [&](size_t model) {
    const std::optional<Cell>& cell = outcome.cells[model];
    return cell && gravity_of(cell) > static_cast<int>(Verdict::kUnchecked) &&
           !(run.fault && cell->judgement.cause == Cause::kMissing);
  });
  std::vector<std::string> reasons;
  for (const Group& group : group_by(failed, reason_of)) {
    std::vector<std::string> names;
    for (const size_t model : group) {
      names.push_back(models[model].name);
    }
    reasons.push_back(join(names, ", ", 4) + ": " + reason_of(group[0]));
  }
  return reasons;
}

void judge_run(const LoadedRun& run, const std::vector<ModelOutcome>& models, JudgedRun& outcome) {
  std::vector<std::string> reasons = reasons_against(run, outcome, models);
  outcome.finding = {Verdict::kNotComparable, "it has no model in common with the others"};
  const bool compared =
      !models.empty() && gravity_of(outcome.cells[gravest_cell(outcome.cells)]) >= 0;
  if (compared) {
    outcome.finding =
        finding_of(outcome.cells[gravest_cell(outcome.cells)].value_or(Cell{}).judgement);
  }
  if (run.fault) {
    outcome.finding = std::max(outcome.finding, *run.fault, is_less_grave);
    reasons.insert(reasons.begin(), run.fault->reason);
  }
  if (!reasons.empty()) {
    outcome.finding.reason = join(reasons, "; ", 4);
  }
  outcome.outlier = (run.fault && !run.fault->excused) || (!compared && !models.empty()) ||
                    std::any_of(outcome.cells.begin(), outcome.cells.end(), [](const auto& cell) {
                      return cell && cell->blame != Blame::kNone;
                    });
}

void group_runs_by_bits(Comparison& comparison) {
  const auto all_bits = [&](size_t index) {
    const LoadedRun& run = comparison.runs[index];
    std::string bits;
    for (const ModelOutcome& outcome : comparison.models) {
      const LoadedModel* model = run.find(outcome.name);
      if (model != nullptr && promises_bits({run.record, *model})) {
        bits += outcome.name + ' ' + bits_of(*model);
      }
    }
    return bits;
  };
  const Group fused =
      indices_where(comparison.runs.size(), [&](size_t run) { return !all_bits(run).empty(); });
  const std::vector<Group> groups = group_by(fused, all_bits);
  for (size_t number = 0; number < groups.size(); ++number) {
    for (const size_t run : groups[number]) {
      comparison.run_outcomes[run].bit_group = number;
    }
  }
}

}  // namespace

void compare_fleet(Comparison& comparison) {
  for (const std::string& name : model_names(comparison.runs)) {
    add_model(comparison, name);
  }
  if (!comparison.not_shared.empty()) {
    comparison.notes.push_back("these models are in only one run, and are not compared: " +
                               join(comparison.not_shared));
  }
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    judge_run(comparison.runs[run], comparison.models, comparison.run_outcomes[run]);
  }
  group_runs_by_bits(comparison);
}

}  // namespace lockstep::compare
