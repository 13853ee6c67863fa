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
  std::function<run::Outcome()> run;
  std::function<std::string(const run::Outcome&)> verdict_line;
  const char* activity;  // begins the message of a stop, as in "training timed out"
  std::optional<double> timeout_seconds;
};

/// Ends a last line: what counts against the run as a whole, and what spoilt its speeds.
std::vector<std::string> remarks_on(const Manifest& run);

/// "0.4% of the memory".
std::string memory_share(const Manifest& run, int64_t bytes);

/// Runs the job under the supervisor, prints its verdict however it ends, and returns the exit
/// code.
int run_supervised(const RunSettings& settings, Output& output, const Job& job);

}  // namespace lockstep::cli
