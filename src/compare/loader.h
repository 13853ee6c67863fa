#pragma once

#include <string>
#include <vector>

#include "compare/loaded_run.h"

namespace lockstep::compare {

/// Reads the runs, in parallel, and checks each weights file that is present against its hash.
/// A run that cannot be read comes back with that as its fault.
/// Unless `only` is empty, each run is taken to have requested just those models.
std::vector<LoadedRun> load_runs(const std::vector<std::string>& paths,
                                 const std::vector<std::string>& only);

}  // namespace lockstep::compare
