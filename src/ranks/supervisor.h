#pragma once

// Ends a program on time, on a signal or after a crash, whatever its work is stuck in. The work
// takes no part in that: every result file appears whole or not at all, so it can be cut anywhere.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "ranks/progress.h"
#include "records/manifest.h"

namespace lockstep::ranks {

struct Supervision {
  std::filesystem::path out;  // that all ranks share
  std::optional<RankRecord> rank;
  std::optional<double> timeout_seconds;
  /// Records and reports a stop, within about a second. By then the work writes no more manifests.
  /// It may be called on another thread, or in another process than the work's.
  std::function<void(const StopRecord& stop, bool started)> on_stop;
  std::function<void(const std::string& remark)> note;
  /// Set if the ranks train together: the longest that one may wait for the others. When one gives
  /// up or ends early, all end.
  std::optional<double> rank_timeout_seconds = {};
};

/// Returns the exit code of `work`, or 1 if it crashed. A time-out exits with 1, and SIGINT,
/// SIGTERM and SIGHUP end the process by that signal, each within two seconds.
///
/// A rank returns a failure only once the other ranks have ended, since the launcher would kill
/// them. Call this once, before any thread is started.
int supervise(const Supervision& supervision, const std::function<int(Progress&)>& work);

}  // namespace lockstep::ranks
