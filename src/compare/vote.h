#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compare/comparison.h"

namespace lockstep::compare {

/// What a fleet says about one model.
struct Vote {
  std::vector<std::optional<Cell>> cells;  // one a run; empty where the run lacks the model
  std::optional<size_t> typical_run;       // the one that the others were judged against
  std::vector<size_t> bit_groups;          // sizes, the largest first
  bool no_majority = false;
};

/// Fused runs that must have equal bits vote with them. Every other run is judged against a typical
/// one, as in a pair. A run is blamed only if more than half of those like it stand against it.
/// With `has_baseline`, the first run outweighs all others in each model that it did not fail.
Vote vote_on_model(const std::vector<LoadedRun>& runs, const std::string& name, bool has_baseline);

}  // namespace lockstep::compare
