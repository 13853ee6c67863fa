#include "checks/live/conditioning.h"

#include <algorithm>
#include <cmath>

#include "lockstep/random.h"

namespace lockstep::checks {
namespace {

Values nudged(Values weights, double size, RandomStream& random) {
  for (std::vector<float>& tensor : weights) {
    for (float& weight : tensor)
      weight = static_cast<float>(weight * (1 + random.uniform(-size, size)));
  }
  return weights;
}

/// The truth, moved as far as `pass` is from `base`. Its errors are that movement, on the scale of
/// the errors that it is to explain.
PassResult moved_truth(PassResult pass, const PassResult& base, const PassResult& truth) {
  const auto move = [](std::vector<double>& values, const auto& from, const auto& to) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = to.at(i) + (values[i] - from[i]);
  };
  for (size_t i = 0; i < pass.forward.size(); ++i) {
    if (pass.forward[i].is_gates()) continue;
    move(pass.forward[i].values, base.forward[i].values, truth.forward[i].values);
  }
  for (size_t i = 0; i < pass.gradients.size(); ++i) {
    move(pass.gradients[i], base.gradients[i], truth.gradients[i]);
  }
  return pass;
}

}  // namespace

std::vector<LayerError> allow_for_conditioning(std::vector<LayerError> errors, const Model& model,
                                               const Values& weights, const PassResult& base,
                                               const PassAt& pass_at, const PassResult& truth,
                                               const PassBudget& budget) {
  constexpr int kMostNudges = 8;  // one may happen to move a tensor very little
  constexpr double kMargin = 10;
  const std::vector<LayerError> fixed = errors;
  RandomStream random(1);
  for (int nudge = 0; nudge < kMostNudges && !all_within_budget(errors); ++nudge) {
    const PassResult moved =
        moved_truth(pass_at(nudged(weights, budget.nudge, random)), base, truth);
    const std::vector<LayerError> movements = pass_errors(model, moved, truth, budget);
    for (size_t i = 0; i < errors.size(); ++i) {
      const double allowed = kMargin * movements[i].error_over_budget;
      if (fixed[i].error_over_budget <= 1 || !std::isfinite(allowed)) continue;
      errors[i].error_over_budget =
          std::min(errors[i].error_over_budget, fixed[i].error_over_budget / allowed);
    }
  }
  return errors;
}

}  // namespace lockstep::checks
