#pragma once

#include "opbench/sweep.h"

namespace lockstep::opbench {

inline constexpr const char* kToStandardOutput = "-";

/// Empty once --help, --version or --list has been answered. Throws `Error`, naming the flag.
std::optional<Request> parse_flags(int argc, char** argv);

}  // namespace lockstep::opbench
