#pragma once

#include <string>

#include "compare/loaded_run.h"

namespace lockstep::compare {

/// Equal for one run under two names and for its unchanged copies, which are no evidence for each
/// other. A copy whose results, settings or timings have changed is judged like any other run.
std::string identity_of(const LoadedRun& run);

}  // namespace lockstep::compare
