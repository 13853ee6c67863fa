#include "checks/live/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "audit/parallel.h"

namespace lockstep::checks {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

double largest(std::span<const double> values) {
  double top = 0;
  for (const double value : values) top = std::max(top, std::abs(value));
  return top;
}

bool worse(double error, double than) {
  return !std::isnan(than) && !(error <= than);
}

double gradient_error_over_budget(const ParameterInfo& info, std::span<const double> got,
                                  std::span<const double> want, double own_largest,
                                  double layer_largest, const PassBudget& budget) {
  // A gradient that is zero in float64, but for rounding, has no size to judge an error by.
  constexpr double kVanished = 1e-9;
  constexpr double kSizeOfVanished = 0.1;
  const bool cancels = info.gradient == Gradient::kCancelling;
  const double floor = own_largest <= kVanished * layer_largest ? kSizeOfVanished
                       : cancels                                ? budget.faint_floor
                                                                : 0;
  return relative_error(got, want, std::max(floor * layer_largest, kUnderflow)) /
         (cancels ? budget.cancelling_tolerance : budget.gradient_tolerance);
}

}  // namespace

bool same_bits(const std::vector<double>& a, const std::vector<double>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

PassResult run_pass(engine::Engine& engine) {
  engine.run(engine::Part::kForward);
  engine.run(engine::Part::kBackward);
  return {engine.observations(), engine.read(engine::Quantity::kGradients)};
}

double relative_error(std::span<const double> got, std::span<const double> want, double floor) {
  if (got.size() != want.size()) return kInfinite;
  double error_squares = 0;
  double squares = 0;
  double worst = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    const double error = got[i] - want[i];
    error_squares += error * error;
    squares += want[i] * want[i];
    worst = std::max(worst, std::abs(error));
  }
  if (!(error_squares > 0)) return error_squares;  // zero or NaN
  squares = std::max(squares, floor * floor * static_cast<double>(want.size()));
  return std::max(std::sqrt(error_squares / squares), worst / std::max(largest(want), floor));
}

bool all_within_budget(const std::vector<LayerError>& errors) {
  return std::ranges::all_of(errors, [](const LayerError& e) { return e.error_over_budget <= 1; });
}

void conclude(const std::vector<LayerError>& errors, PathCheck& check) {
  check.passed = !errors.empty() && all_within_budget(errors);
  check.worst_error_over_budget = 0;
  for (const LayerError& error : errors) {
    if (!check.first_failure && !(error.error_over_budget <= 1)) check.first_failure = error;
    if (worse(error.error_over_budget, check.worst_error_over_budget)) {
      check.worst_error_over_budget = error.error_over_budget;
    }
    const auto known = std::ranges::find_if(check.layers, [&](const LayerError& other) {
      return other.phase == error.phase && other.layer == error.layer;
    });
    if (known == check.layers.end()) {
      check.layers.push_back(error);
    } else if (worse(error.error_over_budget, known->error_over_budget)) {
      *known = error;
    }
  }
}

std::vector<LayerError> pass_errors(const Model& model, const PassResult& got,
                                    const PassResult& want, const PassBudget& budget) {
  std::vector<LayerError> errors;
  for (size_t i = 0; i < want.forward.size(); ++i) {
    const engine::Observed& right = want.forward[i];
    if (right.is_gates()) continue;
    const double error = relative_error(got.forward.at(i).values, right.values, kUnderflow);
    errors.push_back({"forward", right.layer, right.name, error / budget.tolerance});
  }

  const int64_t count = std::ssize(model.parameters);
  std::vector<double> own_largest(count);
  audit::in_parallel(count, [&](int64_t i) { own_largest[i] = largest(want.gradients[i]); });
  std::map<std::string, double> layer_largest;
  std::vector<std::string> layers;
  for (size_t i = 0; i < model.parameters.size(); ++i) {
    const std::string& layer = model.parameters[i].layer;
    if (!layer_largest.contains(layer)) layers.push_back(layer);
    layer_largest[layer] = std::max(layer_largest[layer], own_largest[i]);
  }
  std::vector<double> gradient_errors(count);
  audit::in_parallel(count, [&](int64_t i) {
    const ParameterInfo& info = model.parameters[i];
    gradient_errors[i] =
        gradient_error_over_budget(info, got.gradients.at(i), want.gradients[i], own_largest[i],
                                   layer_largest.at(info.layer), budget);
  });
  // A fault spreads towards the input, so the last wrong tensor is where it began.
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    for (size_t i = model.parameters.size(); i-- > 0;) {
      const ParameterInfo& info = model.parameters[i];
      if (info.layer == *layer)
        errors.push_back({"backward", *layer, info.name, gradient_errors[i]});
    }
  }
  return errors;
}

std::optional<LayerError> first_difference(const Model& model, const PassResult& a,
                                           const PassResult& b) {
  for (size_t i = 0; i < a.forward.size(); ++i) {
    if (same_bits(a.forward[i].values, b.forward.at(i).values)) continue;
    return LayerError{"repeat", a.forward[i].layer, a.forward[i].name, kInfinite};
  }
  for (size_t i = a.gradients.size(); i-- > 0;) {
    if (same_bits(a.gradients[i], b.gradients.at(i))) continue;
    return LayerError{"repeat", model.parameters[i].layer, model.parameters[i].name, kInfinite};
  }
  return std::nullopt;
}

}  // namespace lockstep::checks
