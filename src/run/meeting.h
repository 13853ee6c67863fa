#pragma once

// How the ranks of a data-parallel run come together.

#include <memory>

#include "ranks/group.h"
#include "run/preparation.h"

namespace lockstep::run {

/// Throws `Error` if the launch cannot share the shards. It opens no device and writes nothing.
void check_data_parallel(const RunSettings& settings);

/// Waits for the other ranks, and gives `record.data_parallel` its id. Null if there are none.
std::unique_ptr<RankGroup> meet_ranks(const RunSettings& settings, const Preparation& prepared,
                                      RunRecord& record, RunObserver& observer);

}  // namespace lockstep::run
