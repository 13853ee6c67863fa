#pragma once

#include <optional>

#include "compare/comparison.h"

namespace lockstep::compare {

/// Sets each run's speed beside the baseline's, or else beside the others with the same device, and
/// marks those that are slower beyond noise. Being slow fails a run only past `max_slowdown`.
void find_slow_runs(Comparison& comparison, const CompareOptions& options);

}  // namespace lockstep::compare
