#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Fills in the models, and what they say of each run, in a comparison of many runs.
void compare_fleet(Comparison& comparison);

}  // namespace lockstep::compare
