#pragma once

// The part of `main` that every program with a result directory shares.

#include <functional>
#include <optional>
#include <string>

#include "cli/common/output.h"

namespace lockstep::cli {

inline constexpr int kExitPassed = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsageOrIo = 2;

struct Job {
  std::function<RunOutcome()> run;
  std::function<std::string(const RunOutcome&)> verdict_line;
  const char* activity;  // begins the message of a stop, as in "training timed out"
  std::optional<double> timeout_seconds;
};

/// In place of `TrainingSettings::shards`, until the launch is known.
inline constexpr int kShardForEachRank = 0;

/// Sets `settings.launch`, if a launcher started this process. Throws `Error` if that cannot do
/// what the settings ask.
void join_any_launch(RunSettings& settings);

/// Runs the job under the supervisor, prints its verdict however it ends, and returns the exit
/// code.
int run_supervised(const RunSettings& settings, Output& output, const Job& job);

}  // namespace lockstep::cli
