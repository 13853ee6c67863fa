#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Adds a finding for the ranks of a launch that left no run, or only an earlier launch's.
void find_missing_ranks(Comparison& comparison);

}  // namespace lockstep::compare
