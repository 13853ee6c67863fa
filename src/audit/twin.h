#pragma once

// A call's twin is the same call in float64 on the CPU.

#include "audit/call.h"

namespace lockstep::audit {

/// Leaves `call` as it is. Throws if there is no way to repeat it.
std::vector<Output> run_twin(Call call);

/// The call with its real inputs moved at random by about `roundoff` of themselves, as if each had
/// been rounded once more. Its tensors must be on the CPU.
Call nudged(const Call& call, double roundoff, uint64_t seed);

/// The portable form of an operator that only some backend has. It returns those of the operator's
/// results that every backend defines alike, and None for the others.
using StandIn = Stack (*)(const Call& in_float64);
/// Null for an operator that is portable itself.
StandIn stand_in_for(const Call& call);
/// Whether this is a backend's own working space, which a stand-in has no use for.
inline bool is_scratch(const Call& call, const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kByte && stand_in_for(call) != nullptr;
}

}  // namespace lockstep::audit
