#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Fills in the models, the outcome of each run and the findings of a comparison of many runs.
void compare_fleet(Comparison& comparison, const CompareOptions& options);

}  // namespace lockstep::compare
