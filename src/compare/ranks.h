#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Sorts the runs from `first_run` on into launches. Adds a finding for each rank that is left over
/// from an earlier launch or that found no GPU where others did, and for ranks that left no run.
void check_launches(Comparison& comparison, size_t first_run);

}  // namespace lockstep::compare
