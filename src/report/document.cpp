#include "report/document.h"

#include <fmt/format.h>

#include <map>

#include "core/text.h"
#include "report/tables.h"

namespace lockstep::report {
namespace {

std::vector<std::string> subjects_of(const compare::Comparison& comparison) {
  const auto describe = [](const char* label, const compare::LoadedRun& run) {
    const std::string& device = run.record.device_name;
    return fmt::format("{}: {}{}", label, run.path, device.empty() ? "" : " (" + device + ")");
  };
  switch (comparison.mode) {
    case compare::Mode::kScorecard:
      return {describe("Run", comparison.runs[0])};
    case compare::Mode::kPair:
      return {describe("Left", comparison.runs[0]), describe("Right", comparison.runs[1])};
    default:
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

  std::vector<std::string> items(size_t model_count) const {
    std::vector<std::string> items;
    for (const std::string& sentence : sentences_) {
      const std::vector<std::string>& models = models_.at(sentence);
      const bool all = models.size() == model_count && model_count > 3;
      items.push_back((all ? fmt::format("All {} models", model_count) : join(models)) + ": " +
                      sentence);
    }
    return items;
  }

 private:
  std::vector<std::string> sentences_;
  std::map<std::string, std::vector<std::string>> models_;
};

/// Who is with whom, for a fleet that has no majority to measure against.
Section bit_groups_section(const compare::Comparison& comparison) {
  constexpr size_t kMostShown = 20;
  std::map<size_t, std::vector<std::string>> paths_by_group;
  bool undecided = false;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const compare::JudgedRun& outcome = comparison.run_outcomes[run];
    undecided =
        undecided || (outcome.finding.verdict == compare::Verdict::kDiffer && !outcome.outlier);
    if (outcome.bit_group && *outcome.bit_group < kMostShown) {
      paths_by_group[*outcome.bit_group].push_back(comparison.runs[run].path);
    }
  }
  Section section = {"Fused runs, grouped by their bits"};
  for (const auto& [group, paths] : paths_by_group) {
    if (undecided) {
      section.items.push_back(count_of(paths.size(), "run") + ": " + join(paths, ", ", 8));
    }
  }
  return section;
}

void add_fleet_sections(const compare::Comparison& comparison, Document& document) {
  Section outliers = {"Outliers"};
  Section slow = {"Slow machines"};
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const compare::JudgedRun& outcome = comparison.run_outcomes[run];
    const std::string& path = comparison.runs[run].path;
    if (outcome.outlier) {
      outliers.items.push_back(fmt::format(
          "{} ({}): {}", path, compare::name_of(outcome.finding.verdict), outcome.finding.reason));
    }
    if (!outcome.slow.empty() && outcome.finding.verdict != compare::Verdict::kSlower) {
      slow.items.push_back(path + ": " + outcome.slow);
    }
  }
  document.remarks.push_back(std::move(slow));
  document.problems.push_back(bit_groups_section(comparison));
  document.problems.push_back(std::move(outliers));
}

std::string_view consequence_of(compare::Verdict verdict) {
  if (compare::is_pass(verdict)) {
    return "pass";
  }
  return verdict == compare::Verdict::kSlower || verdict == compare::Verdict::kDiffer
             ? "fail"
             : "no conclusion";
}

}  // namespace

Document make_document(const compare::Comparison& comparison) {
  ModelRemarks evidence;
  ModelRemarks notes;
  ModelRemarks failures;
  for (const compare::ModelOutcome& model : comparison.models) {
    const compare::Judgement& judgement = model.judgement;
    if (judgement.left_out) {
      notes.add(model.name, "left out of the verdict, because " + judgement.reason);
    } else {
      (compare::exit_code(judgement.verdict) == 0 ? evidence : failures)
          .add(model.name, judgement.reason);
    }
    for (const std::string& note : judgement.notes) {
      notes.add(model.name, note);
    }
  }
  const size_t model_count = comparison.models.size();
  Section all_notes = {"Notes", {}, notes.items(model_count)};
  all_notes.items.insert(all_notes.items.end(), comparison.notes.begin(), comparison.notes.end());
  Section findings = {"Findings", {}, failures.items(model_count)};
  for (const compare::Finding& finding : comparison.findings) {
    findings.items.push_back(finding.reason);
  }
  Document document = {.subjects = subjects_of(comparison),
                       .results = results_section(comparison),
                       .remarks = {{"Evidence", {}, evidence.items(model_count)},
                                   all_notes,
                                   {"Warnings", {}, comparison.warnings}},
                       .problems = {findings},
                       .speed = speed_section(comparison),
                       .setup = setup_section(comparison),
                       .verdict = fmt::format("{} ({})", compare::name_of(comparison.verdict),
                                              consequence_of(comparison.verdict))};
  if (comparison.mode == compare::Mode::kFleet) {
    add_fleet_sections(comparison, document);
  }
  return document;
}

}  // namespace lockstep::report
