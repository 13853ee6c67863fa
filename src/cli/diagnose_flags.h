#pragma once

#include <optional>

#include "run/diagnosis.h"

namespace lockstep::cli {

struct DiagnoseRequest {
  run::DiagnosisSettings settings;  // without a launch
  bool list = false;
};

/// Nothing after `--help` or `--version`, which it answers itself. Throws `Error` on bad usage.
std::optional<DiagnoseRequest> parse_diagnose_flags(int argc, char** argv);

}  // namespace lockstep::cli
