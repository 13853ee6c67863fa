#pragma once

#include <string>

#include "compare/comparison.h"

namespace lockstep::compare {

/// Equal for one run under two names and for its unchanged copies, which are no evidence for each
/// other. A copy whose results, settings or timings have changed is judged like any other run.
std::string identity_of(const LoadedRun& run);

/// Reports copies. One that counted twice could make a majority, so a fleet keeps only the first.
/// Returns whether the first run was found again.
bool count_copies_once(Comparison& comparison, bool strict);

}  // namespace lockstep::compare
