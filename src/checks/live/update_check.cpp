#include "checks/live/update_check.h"

#include "audit/parallel.h"
#include "checks/live/exact_adamw.h"

namespace lockstep::checks {
namespace {

double norm_of(const engine::Reals& gradients) {
  double squares = 0;
  for (const auto& tensor : gradients) {
    for (const double gradient : tensor) squares += gradient * gradient;
  }
  return std::sqrt(squares);
}

}  // namespace

std::vector<LayerError> update_errors(engine::Engine& engine, const Model& model,
                                      const Values& weights, const engine::Reals& gradients) {
  const double clip = clip_factor(norm_of(gradients));
  engine.restart(weights);
  for (int step = 0; step < kCheckedUpdates; ++step) engine.run(engine::Part::kUpdate);
  const engine::Reals updated = engine.read(engine::Quantity::kWeights);
  const engine::Reals first = engine.read(engine::Quantity::kFirstMoments);
  const engine::Reals second = engine.read(engine::Quantity::kSecondMoments);
  constexpr size_t kEach = 3;  // the moments and the weight
  std::vector<LayerError> errors(kEach * weights.size());
  audit::in_parallel(std::ssize(weights), [&](int64_t i) {
    const ParameterInfo& info = model.parameters[i];
    ExactAdamW want(weights[i], info.group, model.lr);
    for (int step = 0; step < kCheckedUpdates; ++step) want.step(gradients[i], clip);
    size_t next = kEach * i;
    const auto add = [&](const char* part, double error_over_budget) {
      errors[next++] = {"update", info.layer, info.name + part + " (our AdamW)", error_over_budget};
    };
    const double tolerance = kFp32Budget.tolerance;
    add(", first moment", relative_error(first[i], want.first_moments(), kUnderflow) / tolerance);
    add(", second moment",  // a square doubles the relative error
        relative_error(second[i], want.second_moments(), kUnderflow) / (2 * tolerance));
    add("", want.weight_error_over_budget(std::span(updated[i])));
  });
  return errors;
}

}  // namespace lockstep::checks
