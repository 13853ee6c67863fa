#pragma once

// A call's twin is the same call in float64 on the CPU, on contiguous copies, or the plain
// composition of its operator.

#include "audit/call.h"

namespace lockstep::audit {

/// Leaves `call` as it is. Throws if there is no way to repeat it.
std::vector<Output> run_twin(Call call);

/// The call with its real inputs moved at random by about `roundoff` of themselves, as if each had
/// been rounded once more. Its tensors must be on the CPU.
Call nudged(const Call& call, double roundoff, uint64_t seed);

/// The call with its lone numbers, and a pointwise operator's whole ones, rounded to `type`, as a
/// kernel may take them. Absent if that changes none.
std::optional<Call> with_numbers_rounded(const Call& call, at::ScalarType type);

/// Whether this is a backend's own working space, which a stand-in has no use for.
inline bool is_scratch(const Call& call, const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kByte && call.rule.stand_in != nullptr &&
         call.rule.arithmetic == Arithmetic::kFused;
}

}  // namespace lockstep::audit
