#pragma once

// The bits that the presets' fused runs give on every healthy machine. See docs/verification.md.

#include <optional>

#include "records/manifest.h"

namespace lockstep::checks {

/// For this definition, these settings and these starting weights, on the fused path.
std::optional<Training> known_answer(const Subject& subject);

/// Nothing if there is no answer, or if the item failed with losses that are right as far as they
/// go.
std::optional<Check> hold_to_known_answer(const Subject& subject);

}  // namespace lockstep::checks
