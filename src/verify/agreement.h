#pragma once

// The rule that says whether a pass agrees with float64. See docs/verification.md.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "lockstep/results.h"
#include "verify/budget.h"

namespace lockstep::verify {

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

/// Collects tensors' errors, in the order of computation, as the worst of each layer and phase.
class Findings {
 public:
  void add(const LayerError& error);
  /// Fills in the layers, the worst error, the first failure and whether the check passed.
  void conclude(PathCheck& check) const;

 private:
  std::vector<LayerError> layers_;
  std::optional<LayerError> first_failure_;
};

void compare_passes(const Model& model, const PassResult& got, const PassResult& want,
                    const Budget& budget, Findings& findings);

/// The first tensor whose bits differ, as an error of the phase "repeat".
std::optional<LayerError> first_difference(const Model& model, const PassResult& a,
                                           const PassResult& b);

}  // namespace lockstep::verify
