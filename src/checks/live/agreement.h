#pragma once

// The rule that says whether a pass agrees with float64. See docs/verification.md.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checks/live/pass_budget.h"
#include "engine/engine.h"
#include "lockstep/results.h"

namespace lockstep::checks {

/// The least size that a tensor counts as. Float32 cannot hold much smaller ones to all digits.
inline constexpr double kUnderflow = 1e-30;

/// What one forward and backward pass gave.
struct PassResult {
  std::vector<engine::Observed> forward;
  engine::Reals gradients;
};

/// Runs a pass on the batch that the engine was last fed.
PassResult run_pass(engine::Engine& engine);

/// The larger of the L2 error over the L2 norm and the largest error over the largest value.
/// Elements of `want` count as being at least `floor` in size. NaN if `got` holds one.
double relative_error(std::span<const double> got, std::span<const double> want, double floor = 0);

/// Of every output and gradient, in the order of computation.
std::vector<LayerError> pass_errors(const Model& model, const PassResult& got,
                                    const PassResult& want, const PassBudget& budget);

bool all_within_budget(const std::vector<LayerError>& errors);

/// Fills in the worst error of each layer and phase, the first failure and whether the check
/// passed.
void conclude(const std::vector<LayerError>& errors, PathCheck& check);

bool same_bits(const std::vector<double>& a, const std::vector<double>& b);

/// The first tensor whose bits differ, as an error of the phase "repeat".
std::optional<LayerError> first_difference(const Model& model, const PassResult& a,
                                           const PassResult& b);

}  // namespace lockstep::checks
