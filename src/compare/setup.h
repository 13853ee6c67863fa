#pragma once

// How runs were set up, and what a reader should know of each beside its verdict.

#include <string>
#include <utility>
#include <vector>

#include "compare/loaded_run.h"

namespace lockstep::compare {

struct Setting {
  std::string name;
  std::vector<std::string> values;  // one a readable run; empty where it is not recorded
  bool is_noise = false;            // it differs between most runs, and explains little
};

/// Each setting by name, in a fixed order; empty where it is not recorded.
std::vector<Setting> setup_of(const LoadedRun& loaded);

/// Of one run, every setting that it records. Of several, those in which the readable ones differ.
std::vector<Setting> describe_setups(const std::vector<LoadedRun>& runs);

/// What may have spoilt its timings, operators that fell back to the CPU, and absent weights.
std::vector<std::string> cautions_about(const LoadedRun& run);

}  // namespace lockstep::compare
