#pragma once

#include <functional>
#include <string>

#include "lockstep/run.h"

namespace lockstep::ranks {

using Say = std::function<void(const std::string& line)>;

/// Runs one rank's `work` in a child process and returns its exit code, or 1 if it crashed. A
/// failure is returned only once the other ranks have ended, since the launcher would kill them.
/// `print` gets results and `note` remarks. Call it before any thread is started.
int supervise_rank(const RunSettings& settings, const Say& print, const Say& note,
                   const std::function<int()>& work);

}  // namespace lockstep::ranks
