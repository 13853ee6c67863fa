#include <fmt/format.h>

#include <algorithm>

#include "checks/outcome.h"
#include "checks/suspects.h"
#include "compare/stages.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

/// The earliest, whose fault the later ones may only inherit. Null if there is none.
const WrongCall* wrong_call_of(const LoadedRun& run) {
  const Item* item = run.manifest.job ? run.find(JobRecord::kItem) : nullptr;
  const AuditRecord* audit = item == nullptr ? nullptr : item->details<AuditRecord>();
  return audit == nullptr || audit->wrong_calls.empty() ? nullptr : &audit->wrong_calls[0];
}

bool is_like(const Manifest& a, const Manifest& b) {
  return a.job && b.job && a.job->program == b.job->program && a.torch == b.torch &&
         a.torch_cuda == b.torch_cuda && a.machine.cudnn == b.machine.cudnn &&
         a.device_name == b.device_name;
}

/// Returns the culprit and the reason.
std::pair<Culprit, std::string> place(const Comparison& comparison, const LoadedRun& run,
                                      const WrongCall& call) {
  size_t right = 0, wrong_elsewhere = 0;
  for (const LoadedRun& other : comparison.runs) {
    const auto audited = other.operators.find(call.name);
    if (audited == other.operators.end() || !is_like(run.manifest, other.manifest)) continue;
    const bool is_wrong = checks::is_wrong(audited->second);
    // The same card may have been right before an upgrade, or with other options.
    const bool is_a_peer = other.card() != run.card() || launches_between(run, other) == 0;
    right += is_a_peer && !is_wrong && audited->second.judged > 0;
    wrong_elsewhere += is_wrong && other.card() != run.card();
  }
  const bool is_open = call.evidence == checks::kAlike || call.evidence == checks::kNotRepeated;
  if (is_open && wrong_elsewhere == 0 && right > 0) {
    return {Culprit::kMachine,
            fmt::format("Suspect the machine: with the same PyTorch on a like device, it was right "
                        "in {}.",
                        count_of(right, "other run"))};
  }
  if (wrong_elsewhere > 0 && call.evidence != checks::kNotRepeated &&
      (is_open || wrong_elsewhere >= right)) {
    return {Culprit::kSoftware,
            fmt::format("Suspect the software: it was wrong in {} on other devices too.",
                        count_of(wrong_elsewhere, "run"))};
  }
  const checks::Suspect alone = checks::suspect_of(call);
  return {alone.culprit, alone.why};
}

}  // namespace

void place_wrong_calls(Comparison& comparison) {
  const auto column = std::ranges::find(comparison.columns, JobRecord::kItem, &ItemColumn::name);
  if (column == comparison.columns.end()) return;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const WrongCall* call = wrong_call_of(comparison.runs[run]);
    std::optional<Cell>& cell = comparison.rows[run].cells[column - comparison.columns.begin()];
    if (call == nullptr || !cell) continue;
    const auto [culprit, why] = place(comparison, comparison.runs[run], *call);
    cell->blamed = culprit;
    cell->reason += ". " + why.substr(0, why.size() - 1);  // the reports end the sentence
    column->gravest.blamed = std::max(column->gravest.blamed, cell->blamed);
  }
}

}  // namespace lockstep::compare
