#pragma once

// How findings name machines, so that a reader can find the part without a table of ranks.

#include <string>
#include <vector>

#include "compare/loaded_run.h"
#include "core/grouping.h"

namespace lockstep::compare {

/// "GPU-5c3e, PCI 0000:3b:00.0, serial 1654", with the parts that are known.
std::string card_of(const MachineRecord& machine);

/// "job/rank-3 on node1, GPU-5c3e, PCI 0000:3b:00.0", with the parts that are known.
std::string place_of(const LoadedRun& run);

/// "job/rank-0, job/rank-1 on node1; job/rank-9 on node2". Long lists are cut.
std::string places_of(const std::vector<LoadedRun>& runs, const Group& members);

}  // namespace lockstep::compare
