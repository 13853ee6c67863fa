#include "checks/suspects.h"

#include <algorithm>
#include <cmath>

#include "checks/outcome.h"
#include "core/text.h"

namespace lockstep::checks {

const char* evidence_of_repeat(double share, double repeated_share) {
  constexpr double kAnotherOrderOfSums = 0.1;
  const bool alike =
      share == repeated_share || std::abs(repeated_share / share - 1) <= kAnotherOrderOfSums;
  return alike ? kAlike : kDiffers;
}

Suspect suspect_of(const WrongCall& call) {
  if (call.evidence == kDiffers) {
    return {Culprit::kMachine,
            "Suspect the machine: repeated on the same inputs, it gave another result."};
  }
  if (call.evidence == kAlike) {
    return {Culprit::kSoftware,
            "Suspect the software: repeated on the same inputs, it was wrong alike. A lasting "
            "fault of this device would look the same, so try another."};
  }
  if (call.evidence == kLogic) {
    return {Culprit::kSoftware, "Suspect the software: this is no fault of arithmetic."};
  }
  if (call.evidence == kSlope) {
    return {Culprit::kSoftware,
            "Suspect the software: backward is not the slope of forward in float64. If that is by "
            "design, say so with allow_gradient() or --allow-gradient."};
  }
  return {Culprit::kUnknown, "It was not repeated, so it may be the machine or the software."};
}

Check check_of_job(AuditRecord audit) {
  Check check = {Oracle::kOneOperator};
  if (!audit.findings.empty() || std::ranges::any_of(audit.operators, is_wrong)) {
    const WrongCall first = audit.wrong_calls.empty() ? WrongCall{} : audit.wrong_calls[0];
    check.failure = wrong_result(audit.findings.empty() ? "it failed the audit" : audit.findings[0],
                                 suspect_of(first).culprit);
  } else if (audit.passed && audit.gaps.empty()) {
    check.held_to = count_of(audit.steps.size(), "step") + " audited";
  } else {
    check.oracle = Oracle::kNone;
    check.held_to =
        "PARTIAL: " + (audit.gaps.empty() ? "nothing was judged" : join(audit.gaps, "; ", 8));
  }
  check.details = std::move(audit);
  return check;
}

void merge_audit(OperatorRecord& all, const OperatorRecord& more) {
  all.calls += more.calls;
  all.judged += more.judged;
  all.sampled += more.sampled;
  all.worst_share = std::fmax(all.worst_share, more.worst_share);
  all.not_judged = all.not_judged.empty() ? more.not_judged : all.not_judged;
}

void merge_audit(AuditRecord& all, const AuditRecord& more) {
  all.steps.insert(all.steps.end(), more.steps.begin(), more.steps.end());
  all.seconds += more.seconds;
  for (const OperatorRecord& audited : more.operators) {
    auto at = std::ranges::lower_bound(all.operators, audited.name, {}, &OperatorRecord::name);
    if (at == all.operators.end() || at->name != audited.name)
      at = all.operators.insert(at, {.name = audited.name, .not_judged = {}});
    merge_audit(*at, audited);
  }
  for (size_t i = 0; i < more.wrong_calls.size(); ++i) {
    if (std::ranges::count(all.wrong_calls, more.wrong_calls[i].name, &WrongCall::name) > 0)
      continue;
    all.wrong_calls.push_back(more.wrong_calls[i]);
    all.findings.push_back(more.findings[i]);
  }
  for (const std::string& gap : more.gaps) add_once(all.gaps, gap);
  if (all.first_not_finite.empty()) all.first_not_finite = more.first_not_finite;
  all.passed = (all.passed || more.passed) && all.findings.empty();
}

}  // namespace lockstep::checks
