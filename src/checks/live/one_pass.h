#pragma once

// One machine checks itself against float64. See docs/verification.md.

#include "checks/live/agreement.h"

namespace lockstep::checks {

/// Down to this many positions: the batch first, and then t_len, to one time step of one sample.
Grid shrunk(const Grid& grid, int64_t positions);

/// The run's own sizes, shrunk if positions, or positions × width × depth, are past a limit.
Grid checked_grid(const ModelDefinition& definition, const TrainingSettings& settings);

/// Checks both paths on one set of weights, called "starting" or "trained". The fused path is left
/// out where it does not exist.
std::vector<PathCheck> check_paths(const Model& model, const Values& weights,
                                   const std::string& weights_name, const Grid& grid,
                                   const TrainingSettings& settings, const Device& device);

}  // namespace lockstep::checks
