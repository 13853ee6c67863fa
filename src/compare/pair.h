#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// Fills in the models, speeds and findings of a comparison that holds two runs.
void compare_pair(Comparison& comparison, const CompareOptions& options);

}  // namespace lockstep::compare
