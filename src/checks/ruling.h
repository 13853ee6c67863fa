#pragma once

// The verdict on one item of a run, alone or held to another's, by the strongest evidence there is.

#include "records/manifest.h"

namespace lockstep::checks {

struct Ruling {
  Verdict verdict = Verdict::kNotComparable;
  Oracle oracle = Oracle::kNone;
  std::string reason = {};
  std::vector<std::string> notes = {};
  std::optional<int64_t> first_unequal_step = {};  // where equal bits were required
  bool left_out = false;  // not comparable for a known, harmless cause; it decides nothing
};

/// Whether the result was computed by fused kernels whose bits are promised.
bool promises_bits(const Subject& subject);

Ruling rule_alone(const Item& item);

/// Both trained, and neither failed. Unless they are `separate`, one's bits are the other's by
/// construction.
Ruling rule_against(const Subject& reference, const Subject& subject, bool separate);

}  // namespace lockstep::checks
