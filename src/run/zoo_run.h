#pragma once

#include "lockstep/run.h"
#include "run/watcher.h"

namespace lockstep::run {

/// `run_zoo`, for settings that are settled, and with the whole record.
Outcome train_zoo(const RunSettings& settings, Watcher& watcher);

}  // namespace lockstep::run
