#pragma once

// A large call is repeated a slab at a time, so that its twin needs little memory.

#include "audit/judge.h"

namespace lockstep::audit {

/// The judgement of every element. Absent if the call is small, or cannot be cut: a slab that fails
/// proves a fault only in a product or a pointwise operator, whose elements are known to be apart.
std::optional<Judgement> judge_in_slabs(const Call& call, const std::vector<Output>& outputs,
                                        int most_nudges);

}  // namespace lockstep::audit
