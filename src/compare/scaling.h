#pragma once

// Where the time of data-parallel runs goes. See docs/data-parallel.md.

#include "compare/comparison.h"

namespace lockstep::compare {

/// Notes each data-parallel run's times, names its stragglers, and fills in `scaling`.
void assess_scaling(Comparison& comparison, const CompareOptions& options);

}  // namespace lockstep::compare
