#pragma once

// Whether a wrong call is the machine's fault or the software's.

#include "records/check.h"

namespace lockstep::checks {

// The values of `WrongCall::evidence`.
inline constexpr const char* kDiffers = "differs";
inline constexpr const char* kAlike = "alike";
inline constexpr const char* kNotRepeated = "not_repeated";
inline constexpr const char* kLogic = "logic";
inline constexpr const char* kSlope = "slope";

/// From the shares of their budget that a wrong call and its repeat used.
const char* evidence_of_repeat(double share, double repeated_share);

struct Suspect {
  Culprit culprit;
  const char* why;  // a sentence or two
};

/// By one process's evidence alone.
Suspect suspect_of(const WrongCall& call);

/// The check of a user's job, whose software is as open to doubt as its machine. With a gap it
/// vouches for nothing.
Check check_of_job(AuditRecord audit);

/// Adds one audit of an operator to others of it.
void merge_audit(OperatorRecord& all, const OperatorRecord& more);
/// Adds a later step's. It keeps the first finding of each operator.
void merge_audit(AuditRecord& all, const AuditRecord& more);

}  // namespace lockstep::checks
