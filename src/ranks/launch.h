#pragma once

// What a launcher's variables mean for one rank.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "lockstep/run.h"

namespace lockstep::ranks {

/// The value of a variable; empty if it is not set.
using Environment = std::function<std::string(const char* name)>;

struct Cores {
  int own = 1;       // that this process may run on
  int launcher = 1;  // that the launcher may; more than `own` if it has bound its ranks
};

std::optional<Launch> read_launch(const Environment& variable, Cores cores);

/// Where this run, or this rank of it, writes.
std::filesystem::path result_directory(const RunSettings& settings);

}  // namespace lockstep::ranks
