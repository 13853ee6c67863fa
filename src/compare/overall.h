#pragma once

#include "compare/comparison.h"

namespace lockstep::compare {

/// From the models and findings, gives each run its verdict, and the whole its verdict and summary.
void conclude(Comparison& comparison);

}  // namespace lockstep::compare
