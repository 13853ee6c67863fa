#pragma once

#include "compare/comparison.h"

namespace lockstep {

/// Adds a finding for the ranks of a launch that left no run, and warns of ranks that seem to be
/// left over from an earlier launch.
void find_missing_ranks(Comparison& comparison);

}  // namespace lockstep
