#pragma once

#include "audit/judge.h"

namespace lockstep::audit {

/// Holds outputs to the twin's. `whole` is the call as it was made, and `part` what is repeated of
/// it. `pick` takes the matching part of an output. Throws if there is no twin.
Judgement try_against_twin(const Call& whole, const std::vector<Output>& outputs, const Call& part,
                           const TensorMap& pick, int most_nudges);

}  // namespace lockstep::audit
