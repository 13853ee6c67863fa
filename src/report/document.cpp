#include "report/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compare/places.h"
#include "compare/probes.h"
#include "core/text.h"
#include "report/conclusion.h"
#include "report/machines.h"
#include "report/operators.h"
#include "report/probes.h"
#include "report/tables.h"

namespace lockstep::report {
namespace {

std::vector<std::string> subjects_of(const Comparison& comparison) {
  const auto describe = [](const char* label, const LoadedRun& run) {
    const std::string& device = run.record.device_name;
    return fmt::format("{}: {}{}", label, place_of(run), device.empty() ? "" : " (" + device + ")");
  };
  switch (comparison.mode) {
    case Mode::kScorecard:
      return {describe("Run", comparison.runs[0])};
    case Mode::kPair:
      return {describe("Run A", comparison.runs[0]), describe("Run B", comparison.runs[1])};
    default:
      if (comparison.has_baseline) {
        return {describe("Baseline", comparison.runs[0]),
                "Held to it: " + count_of(comparison.runs.size() - 1, "run")};
      }
      return {"A fleet of " + count_of(comparison.runs.size(), "run")};
  }
}

/// Sentences about models, where the models that share one are named together.
class ModelRemarks {
 public:
  void add(const std::string& model, const std::string& sentence) {
    std::vector<std::string>& models = models_[sentence];
    if (models.empty()) {
      sentences_.push_back(sentence);
    }
    models.push_back(model);
  }

  std::vector<std::string> items(const Comparison& comparison) const {
    const size_t model_count = comparison.models.size();
    std::vector<std::string> items;
    for (const std::string& sentence : sentences_) {
      const std::vector<std::string>& models = models_.at(sentence);
      const bool all = models.size() == model_count && model_count > 3;
      items.push_back((all ? "All " + count_of(model_count, row_noun(comparison)) : join(models)) +
                      ": " + sentence);
    }
    return items;
  }

 private:
  std::vector<std::string> sentences_;
  std::map<std::string, std::vector<std::string>> models_;
};

/// Who is with whom, for a fleet that has no majority to measure against.
Section bit_groups_section(const Comparison& comparison) {
  constexpr size_t kMostShown = 20;
  std::map<size_t, compare::Group> runs_by_group;
  bool undecided = false;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const JudgedRun& outcome = comparison.run_outcomes[run];
    undecided = undecided || (cause_of(outcome.finding) == Cause::kWrongResult && !outcome.outlier);
    if (outcome.bit_group && *outcome.bit_group < kMostShown) {
      runs_by_group[*outcome.bit_group].push_back(run);
    }
  }
  Section section = {"Groups of fused runs with equal bits"};
  for (const auto& [group, runs] : runs_by_group) {
    if (undecided) {
      section.items.push_back(count_of(runs.size(), "run") + ": " +
                              places_of(comparison.runs, runs));
    }
  }
  return section;
}

void add_fleet_sections(const Comparison& comparison, Document& document) {
  Section slow = {"Slow machines"};
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const JudgedRun& outcome = comparison.run_outcomes[run];
    if (!outcome.slow.empty() && outcome.finding.reason.find(outcome.slow) == std::string::npos) {
      slow.items.push_back(place_of(comparison.runs[run]) + ": " + outcome.slow);
    }
  }
  Section bad = {"Bad machines"};
  for (const BadMachine& machine : bad_machines(comparison)) {
    bad.items.push_back((machine.host.empty() ? "" : machine.host + ": ") + machine.text);
  }
  if (comparison.first_bad) {
    const LoadedRun& run = comparison.runs[*comparison.first_bad];
    bad.caption = fmt::format("The first bad run is {}{}.", place_of(run),
                              run.started ? ", started " + run.record.started : "");
  }
  document.remarks.push_back(std::move(slow));
  document.problems.insert(document.problems.begin(), std::move(bad));
  document.problems.push_back(bit_groups_section(comparison));
}

std::string gate_note(const compare::Gate& gate) {
  return fmt::format(
      "with the allowance for noise, --max-slowdown {} trips when a step takes {:.0f}% longer on "
      "average, {}or the whole training loop {:.0f}% longer",
      gate.limit, gate.mean,
      std::isnan(gate.one_model) ? ""
                                 : fmt::format("one model's step {:.0f}% longer, ", gate.one_model),
      gate.whole_loop);
}

}  // namespace

Document make_document(const Comparison& comparison) {
  ModelRemarks evidence;
  ModelRemarks notes;
  ModelRemarks failures;
  for (const ModelOutcome& model : comparison.models) {
    const Judgement& judgement = model.judgement;
    if (judgement.left_out) {
      notes.add(model.name, "left out of the verdict, because " + judgement.reason);
    } else {
      (exit_code(judgement.verdict) == 0 ? evidence : failures).add(model.name, judgement.reason);
    }
    for (const std::string& note : judgement.notes) {
      notes.add(model.name, note);
    }
  }
  Section all_notes = {"Notes", {}, notes.items(comparison)};
  all_notes.items.insert(all_notes.items.end(), comparison.notes.begin(), comparison.notes.end());
  std::ranges::move(skip_notes(comparison), std::back_inserter(all_notes.items));
  if (comparison.gate) {
    all_notes.items.push_back(gate_note(*comparison.gate));
  }
  const std::vector<AuditColumn> audits = audit_columns(comparison);
  Section all_evidence = {"Evidence", {}, evidence.items(comparison)};
  std::ranges::transform(audits, std::back_inserter(all_evidence.items), audit_note);
  Section findings = {"Findings", {}, failures.items(comparison)};
  for (const Finding& finding : comparison.findings) {
    // A fleet lists the others under their machines.
    if (comparison.mode != Mode::kFleet || (!finding.run && finding.host.empty())) {
      findings.items.push_back(finding_text(comparison, finding));
    }
  }
  const bool diagnoses = holds_only_diagnoses(comparison);
  Document document = {
      .subjects = subjects_of(comparison),
      .results = diagnoses ? probes_section(comparison) : results_section(comparison),
      .remarks = {all_evidence,
                  all_notes,
                  {"Warnings", {}, comparison.warnings},
                  hot_section(comparison)},
      .problems = {findings},
      .history = history_section(comparison),
      .speed = diagnoses ? sensors_section(comparison) : speed_section(comparison),
      .operators = operators_section(audits),
      .setup = setup_section(comparison),
      .verdict = headline(comparison),
      .conclusion = conclusion(comparison)};
  if (comparison.mode == Mode::kFleet) {
    add_fleet_sections(comparison, document);
  }
  return document;
}

}  // namespace lockstep::report
