#include "report/actions.h"

#include <fmt/format.h>

#include <algorithm>

#include "compare/places.h"
#include "core/text.h"
#include "report/conclusion.h"

namespace lockstep::report {
namespace {

std::string advice_for(const Failure& failure) {
  if (!is_failure(failure.verdict)) return "Watch it.";
  switch (failure.culprit) {
    case Culprit::kAnotherRank:
      return "Nothing here: another rank stopped it.";
    case Culprit::kSoftware:
      return "Report it, with the script in its audit folder if it has one, or try another "
             "version.";
    case Culprit::kModel:
      return "Mend the model; a lower lr may help.";
    case Culprit::kRequest:
      return "Mend the command, and run it again.";
    case Culprit::kUnknown:
      return "Run it again, beside a machine that you trust.";
    case Culprit::kMachine:
      break;
  }
  switch (failure.verdict) {
    case Verdict::kSlow:
      return "Look at its clocks, power and software.";
    case Verdict::kWrongDevice:
      return "Look at its driver and cards with nvidia-smi.";
    case Verdict::kHardware:
      return "Drain it, and reset or return the card.";
    case Verdict::kWrongResult:
      return "Drain it. If all of its kind fail alike, suspect the software.";
    default:
      return "Drain it, and read its logs.";
  }
}

/// Equal for findings that differ at most in their run's own path, or in where it hung.
std::string kind_of(const Comparison& comparison, const Finding& finding) {
  std::string text = finding.run && finding.what.verdict == Verdict::kHung ? "" : text_of(finding);
  const std::string path = finding.run ? comparison.runs[*finding.run].path + '/' : "";
  if (const size_t start = text.find(path); start != std::string::npos)
    text.erase(start, path.size());
  return fmt::format("{}\n{} {} {} {}", host_of(comparison, finding),
                     static_cast<int>(finding.what.verdict), name_of(finding.what.culprit), text,
                     finding.figure);
}

void add_names(std::vector<std::string>& all, const std::vector<std::string>& more) {
  for (const std::string& one : more) {
    if (!one.empty()) add_once(all, one);
  }
}

}  // namespace

std::string host_of(const Comparison& comparison, const Finding& finding) {
  return finding.run ? comparison.runs[*finding.run].manifest.machine.host : finding.host;
}

std::vector<Action> actions_of(const Comparison& comparison) {
  const std::vector<Finding>& findings = comparison.findings;
  std::vector<Action> actions;
  for (const Group& alike : group_by(all_indices(findings.size()),
                                     [&](size_t i) { return kind_of(comparison, findings[i]); })) {
    const Finding& first = findings[alike[0]];
    Action action = {first.what.verdict, first.what.culprit, host_of(comparison, first)};
    std::vector<std::string> places;
    for (const size_t index : alike) {
      const Finding& finding = findings[index];
      if (!finding.run) {
        add_names(action.gpu_uuids, {finding.card});
        add_names(places, {finding.card});
        continue;
      }
      const LoadedRun& run = comparison.runs[*finding.run];
      const std::string card = compare::card_of(run.manifest.machine);
      add_names(action.paths, {run.path});
      add_names(action.gpu_uuids, {run.manifest.machine.gpu_uuid});
      places.push_back(run.path + (card.empty() ? "" : " on " + card));
    }
    // When a whole node stops, its name says more than a list of its cards.
    action.where =
        join(places, "; ", action.verdict >= Verdict::kHardware || action.host.empty() ? 64 : 2);
    action.finding = text_of(first);
    action.figure = first.figure;
    action.advice = first.advice.empty() ? advice_for(first.what) : first.advice;
    actions.push_back(std::move(action));
  }
  std::ranges::stable_sort(actions, std::greater<>(), [](const Action& action) {
    return std::pair(action.verdict, action.culprit);
  });
  return actions;
}

std::string label_of(Verdict verdict) {
  if (!is_failure(verdict)) return "watch";
  return verdict >= Verdict::kSlow ? cause_words(verdict) : words_of(verdict).name;
}

std::string sentence_of(const Action& action) {
  return fmt::format("{}{}({}): {}{}", action.where, action.where.empty() ? "" : " ",
                     label_of(action.verdict), action.finding,
                     action.figure.empty() ? "" : " (" + action.figure + ")");
}

std::vector<Action> bad_machines(const Comparison& comparison) {
  std::vector<Action> machines;
  for (const Action& action : actions_of(comparison)) {
    if (!is_failure(action.verdict) || action.culprit != Culprit::kMachine) continue;
    const auto known = std::ranges::find(machines, action.host, &Action::host);
    if (known == machines.end() || action.host.empty()) {
      machines.emplace_back(action).finding = sentence_of(action);
      continue;
    }
    add_names(known->paths, action.paths);
    add_names(known->gpu_uuids, action.gpu_uuids);
    known->finding += ". " + sentence_of(action);
  }
  return machines;
}

std::string finding_text(const Comparison& comparison, const Finding& finding) {
  const std::string text =
      text_of(finding) + (finding.figure.empty() ? "" : " (" + finding.figure + ")");
  if (finding.run && comparison.runs[*finding.run].readable()) {  // else the text names the file
    return place_of(comparison.runs[*finding.run]) + ": " + text;
  }
  const std::string card = finding.card.empty() ? "" : ", " + finding.card;
  return (finding.host.empty() ? "" : finding.host + card + ": ") + text;
}

}  // namespace lockstep::report
