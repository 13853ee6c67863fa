#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Adds findings for the failures of other machines whose runs these replaced.
void recall_earlier_failures(Comparison& comparison);

/// Finds runs that took the CPU unasked while others had a GPU. That fails if their own GPU was
/// there but unusable, or if `strict`; otherwise it is a warning.
void find_lost_gpus(Comparison& comparison, bool strict);

}  // namespace lockstep::compare
