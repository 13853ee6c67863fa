#pragma once

#include <functional>

#include "cli/pretrain_console.h"
#include "lockstep/run.h"

namespace lockstep {

/// Runs one rank's `work` in a child process and returns its exit code, or 1 if it crashed. A
/// failure is returned only once the other ranks have ended, since the launcher would kill them.
/// Call it before any thread is started.
int supervise_rank(const RunSettings& settings, Console& console, const std::function<int()>& work);

}  // namespace lockstep
