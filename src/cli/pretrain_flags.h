#pragma once

#include <optional>

#include "lockstep/run.h"

namespace lockstep::cli {

struct PretrainRequest {
  RunSettings settings;  // without a launch
  bool list = false;
  std::optional<double> timeout_seconds;
};

/// Nothing after `--help` or `--version`, which it answers itself. Throws `Error` on bad usage.
std::optional<PretrainRequest> parse_pretrain_flags(int argc, char** argv);

}  // namespace lockstep::cli
