#pragma once

#include <vector>

#include "compare/discovery.h"
#include "compare/loaded_run.h"

namespace lockstep::compare {

/// Reads the runs, in parallel, and checks each weights file that is present against its hash.
/// A run that cannot be read comes back with that as its fault.
std::vector<LoadedRun> load_runs(const FoundRuns& found);

}  // namespace lockstep::compare
