#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Sets each run's peak memory beside the first run's, and warns of a rise.
void compare_memory(Comparison& comparison);

}  // namespace lockstep::compare
