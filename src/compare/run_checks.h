#pragma once

// What counts against a run as a whole, whatever its models' verdicts. Each adds findings.

#include "compare/comparison.h"

namespace lockstep::compare {

/// Failures of other machines whose runs were replaced by these.
void recall_earlier_failures(Comparison& comparison);

/// Runs that took the CPU unasked while others had a GPU. That fails if their GPU was there but
/// unusable, or if `strict`; otherwise it is a warning.
void find_lost_gpus(Comparison& comparison, bool strict);

/// Every gap in the evidence that `--strict` does not let pass.
void find_gaps(Comparison& comparison);

/// Sets each run's peak memory beside the first run's, and notes a rise.
void compare_memory(Comparison& comparison);

}  // namespace lockstep::compare
