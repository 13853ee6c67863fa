#pragma once

// What a launcher's variables mean for one rank.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/run.h"

namespace lockstep::ranks {

/// The value of a variable; empty if it is not set.
using Environment = std::function<std::string(const char* name)>;

/// What the system says of this process, beside its variables.
struct Process {
  int cores = 1;           // that it may run on
  int launcher_cores = 1;  // that the launcher may; more than `cores` if it has bound its ranks
  std::optional<int> core_quota = {};  // of its container, which the other ranks are in too
  bool is_surely_a_task = false;       // of srun's, and not something typed in a shell of srun's
};

std::optional<Launch> read_launch(const Environment& variable, Process process);

/// As `detect_launch`, but it leaves OpenMP's threads as they are.
std::optional<Launch> own_launch();

/// How this launch may spoil timings. `gpus_seen` are those that the rank chooses among.
std::vector<std::string> launch_warnings(const Launch& launch, int gpus_seen);

/// Says so, with advice, if the cards of this host's other ranks may be hidden from this one.
std::string hidden_gpus(const Launch& launch, int gpus_seen);

/// Where this run, or this rank of it, writes.
std::filesystem::path result_directory(const std::filesystem::path& out,
                                       const std::optional<Launch>& launch);
inline std::filesystem::path result_directory(const RunSettings& settings) {
  return result_directory(settings.out, settings.launch);
}

}  // namespace lockstep::ranks
