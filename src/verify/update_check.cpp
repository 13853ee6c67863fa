#include "verify/update_check.h"

#include "train/recipe.h"

namespace lockstep {
namespace {

struct State {
  Reals weights, first, second;
};

State expected_state(const Model& model, const Values& weights, const Reals& gradients) {
  double squares = 0;
  for (const auto& tensor : gradients) {
    for (const double gradient : tensor) squares += gradient * gradient;
  }
  const double clip = std::min(1.0, 1 / (std::sqrt(squares) + recipe::kClipEpsilon));
  State state;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double rate = recipe::rate(model.parameters[i].group);
    const double shrink = 1 - rate * recipe::weight_decay(model.parameters[i].group);
    auto& w = state.weights.emplace_back(weights[i].begin(), weights[i].end());
    auto& m = state.first.emplace_back(w.size());
    auto& v = state.second.emplace_back(w.size());
    for (int step = 1; step <= kCheckedUpdates; ++step) {
      const double stride = rate / (1 - portable::power(recipe::kBeta1, step));
      const double correction = 1 / (1 - portable::power(recipe::kBeta2, step));
      for (size_t j = 0; j < w.size(); ++j) {
        const double g = gradients[i][j] * clip;
        m[j] = recipe::kBeta1 * m[j] + (1 - recipe::kBeta1) * g;
        v[j] = recipe::kBeta2 * v[j] + (1 - recipe::kBeta2) * g * g;
        w[j] = w[j] * shrink - stride * m[j] / (std::sqrt(v[j] * correction) + recipe::kEpsilon);
      }
    }
  }
  return state;
}

/// Each element may be off by the budget's share of a full step, and by its own roundings.
double weight_error_over_budget(const std::vector<double>& got, const std::vector<double>& want,
                                double rate) {
  constexpr double kRoundings = 4 * 0x1p-24;
  double worst = 0;
  for (size_t j = 0; j < want.size(); ++j) {
    const double allowed = kFp32Budget.tolerance * rate + kRoundings * std::abs(want[j]);
    const double error = std::abs(got.at(j) - want[j]) / (kCheckedUpdates * allowed);
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace

void check_updates(Engine& engine, const Model& model, const Values& weights,
                   const Reals& gradients, Findings& findings) {
  constexpr double kUnderflow = 1e-30;  // float32 cannot hold a moment much smaller
  const State want = expected_state(model, weights, gradients);
  const std::vector<std::string> methods = engine.update_methods();
  for (size_t method = 0; method < methods.size(); ++method) {
    engine.restart(weights);
    engine.choose_update_method(method);
    for (int step = 0; step < kCheckedUpdates; ++step) engine.run(Part::kUpdate);
    const State got{engine.read(Quantity::kWeights), engine.read(Quantity::kFirstMoments),
                    engine.read(Quantity::kSecondMoments)};
    for (size_t i = 0; i < weights.size(); ++i) {
      const ParameterInfo& info = model.parameters[i];
      const auto add = [&](const char* part, double error_over_budget) {
        findings.add({"update", info.layer, info.name + part + " (" + methods[method] + ")",
                      error_over_budget});
      };
      const double tolerance = kFp32Budget.tolerance;
      add("", weight_error_over_budget(got.weights[i], want.weights[i], recipe::rate(info.group)));
      add(", first moment", relative_error(got.first[i], want.first[i], kUnderflow) / tolerance);
      add(", second moment",  // a square doubles the relative error
          relative_error(got.second[i], want.second[i], kUnderflow) / (2 * tolerance));
    }
  }
}

}  // namespace lockstep
