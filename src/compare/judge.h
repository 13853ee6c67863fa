#pragma once

// The verdict on one model of two runs, from the strongest evidence that they hold.

#include <optional>
#include <string>

#include "compare/loaded_run.h"

namespace lockstep::compare {

/// Why the two did not train the same model at the same sizes, so that not even their speeds
/// compare; nothing if they did.
std::optional<std::string> different_work(const Subject& left, const Subject& right);

/// Whether the result was computed by fused kernels whose bits are promised.
bool promises_bits(const Subject& subject);

/// Neither model may have a fault.
Judgement judge_model(const Subject& left, const Subject& right);

/// The verdict on a model that has nothing to be compared with.
Judgement judge_alone(const LoadedModel& model);

}  // namespace lockstep::compare
