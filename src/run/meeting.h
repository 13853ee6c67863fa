#pragma once

// How the ranks of a data-parallel run come together.

#include <memory>

#include "ranks/group.h"
#include "run/preparation.h"
#include "run/watcher.h"

namespace lockstep::run {

/// Throws `Error` if the launch cannot share the shards. It opens no device and writes nothing.
void check_data_parallel(const RunSettings& settings);

/// Waits for the other ranks, and gives `record.data_parallel` its id. Null if there are none.
std::unique_ptr<RankGroup> meet_ranks(const Preparation& prepared, Manifest& record,
                                      Watcher& watcher);

}  // namespace lockstep::run
