#pragma once

#include <string>
#include <vector>

#include "lockstep/results.h"

namespace lockstep::results {

bool has_failed(const ModelRecord& model);

/// Whether the model failed on this rank only because other ranks were at fault.
bool is_bystander(const RunRecord& run, const ModelRecord& model);

/// What must stay in view when a run on `machine` replaces `earlier`: its failures, and those that
/// it had inherited. Only the card that failed can clear one, or the host if there was no card.
std::vector<EarlierFailure> inherited_failures(const RunRecord& earlier,
                                               const MachineRecord& machine);

}  // namespace lockstep::results
