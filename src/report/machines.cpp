#include "report/machines.h"

#include <fmt/format.h>

#include <algorithm>

#include "compare/places.h"
#include "core/text.h"
#include "report/conclusion.h"

namespace lockstep::report {
namespace {

using compare::Group;

/// Each has its host and card filled in.
std::vector<Finding> findings_against_machines(const Comparison& comparison) {
  std::vector<Finding> findings;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (comparison.run_outcomes[run].outlier) {
      Finding& finding = findings.emplace_back(comparison.run_outcomes[run].finding);
      finding.run = run;
      finding.host = comparison.runs[run].record.machine.host;
      finding.gpu_uuid = comparison.runs[run].record.machine.gpu_uuid;
    }
  }
  std::ranges::copy_if(comparison.findings, std::back_inserter(findings),
                       [](const Finding& finding) { return !finding.host.empty(); });
  return findings;
}

/// Equal for findings whose reasons differ at most in their run's own path, or in where it hung.
std::string kind_of(const Comparison& comparison, const Finding& finding) {
  if (finding.run && cause_of(finding) == Cause::kHung) {
    return "hung";
  }
  std::string reason = finding.reason;
  const std::string path = finding.run ? comparison.runs[*finding.run].path + '/' : "";
  const size_t start = reason.find(path);
  return start == std::string::npos ? reason : reason.erase(start, path.size());
}

/// Findings of one kind, told once.
std::string sentence_of(const Comparison& comparison, const std::vector<Finding>& findings,
                        const Group& alike) {
  std::vector<std::string> subjects;
  for (const size_t index : alike) {
    const Finding& finding = findings[index];
    std::string subject = finding.gpu_uuid;
    if (finding.run) {
      const LoadedRun& run = comparison.runs[*finding.run];
      const std::string card = compare::card_of(run.record.machine);
      subject = run.path + (card.empty() ? "" : " on " + card);
    }
    subjects.push_back(subject);
  }
  const Finding& first = findings[alike[0]];
  // When a whole node stops, its name says more than a list of its cards.
  const bool name_all = cause_of(first) == Cause::kWrongResult || first.host.empty();
  const std::string who = join(subjects, "; ", name_all ? subjects.size() : 2);
  return who.empty()
             ? first.reason
             : fmt::format("{} ({}): {}", who, verdict_words(comparison, first), first.reason);
}

}  // namespace

std::vector<BadMachine> bad_machines(const Comparison& comparison) {
  const std::vector<Finding> findings = findings_against_machines(comparison);
  const auto kind = [&](size_t i) { return kind_of(comparison, findings[i]); };
  const auto machine_of = [&](size_t i) {
    return findings[i].host.empty() ? '/' + kind(i) : findings[i].host;
  };
  std::vector<BadMachine> machines;
  for (const Group& group : compare::group_by(compare::all_indices(findings.size()), machine_of)) {
    BadMachine machine = {findings[group[0]].host, findings[group[0]], {}, {}, ""};
    for (const size_t index : group) {
      const Finding& finding = findings[index];
      machine.gravest = std::max(machine.gravest, finding, compare::is_less_grave);
      if (!finding.gpu_uuid.empty() &&
          std::ranges::count(machine.gpu_uuids, finding.gpu_uuid) == 0) {
        machine.gpu_uuids.push_back(finding.gpu_uuid);
      }
      if (finding.run) {
        machine.paths.push_back(comparison.runs[*finding.run].path);
      }
    }
    std::vector<std::string> sentences;
    for (const Group& alike : compare::group_by(group, kind)) {
      sentences.push_back(sentence_of(comparison, findings, alike));
    }
    machine.text = join(sentences, ". ");
    machines.push_back(std::move(machine));
  }
  std::stable_sort(machines.begin(), machines.end(), [](const BadMachine& a, const BadMachine& b) {
    return is_less_grave(b.gravest, a.gravest);
  });
  return machines;
}

std::string finding_text(const Comparison& comparison, const Finding& finding) {
  if (finding.run && comparison.runs[*finding.run].readable()) {  // else the reason names the file
    return place_of(comparison.runs[*finding.run]) + ": " + finding.reason;
  }
  const std::string card = finding.gpu_uuid.empty() ? "" : ", " + finding.gpu_uuid;
  return (finding.host.empty() ? "" : finding.host + card + ": ") + finding.reason;
}

}  // namespace lockstep::report
