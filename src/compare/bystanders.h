#pragma once

// When ranks train together, one rank's fault fails them all. Only that one is a bad machine.

#include "compare/comparison.h"

namespace lockstep::compare {

/// Marks as `excused` the faults of ranks that were stopped by another rank of their launch.
void excuse_stopped_ranks(Comparison& comparison);

}  // namespace lockstep::compare
