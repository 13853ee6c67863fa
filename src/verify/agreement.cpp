#include "verify/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

namespace lockstep::verify {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

/// The share of a neighbour's largest value that a tensor without a size of its own counts as.
constexpr double kBorrowed = 0.1;

double largest(std::span<const double> values) {
  double top = 0;
  for (const double value : values) top = std::max(top, std::abs(value));
  return top;
}

bool worse(double error, double than) {
  return !std::isnan(than) && !(error <= than);
}

/// Such as Mamba-2's rate and step bias: each is one sum over a whole head, of either sign.
bool is_dynamics_vector(const ParameterInfo& info) {
  return info.group == Group::kDynamics && info.shape.size() == 1;
}

double gradient_error_over_budget(const ParameterInfo& info, std::span<const double> got,
                                  std::span<const double> want, double layer_largest,
                                  const Budget& budget) {
  // A gradient that is zero but for rounding, or a sum or two that may cancel by chance, has no
  // size of its own to judge an error by. It borrows one from its layer.
  constexpr double kVanished = 1e-9;
  constexpr size_t kFewElements = 3;
  const bool borrows = want.size() <= kFewElements || largest(want) <= kVanished * layer_largest;
  const bool faint = info.gradient != Gradient::kOrdinary;
  const double floor = borrows ? kBorrowed : faint ? budget.faint_floor : 0;
  const bool cancels = faint || is_dynamics_vector(info);
  const double tolerance = info.gradient == Gradient::kNearPoles ? budget.s4_step_tolerance
                           : cancels                             ? budget.cancelling_tolerance
                                                                 : budget.gradient_tolerance;
  return relative_error(got, want, floor * layer_largest) / tolerance;
}

bool same_bits(const std::vector<double>& a, const std::vector<double>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

}  // namespace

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

void Findings::add(const LayerError& error) {
  if (!first_failure_ && !(error.error_over_budget <= 1)) first_failure_ = error;
  const auto known = std::find_if(layers_.begin(), layers_.end(), [&](const LayerError& other) {
    return other.phase == error.phase && other.layer == error.layer;
  });
  if (known == layers_.end()) {
    layers_.push_back(error);
  } else if (worse(error.error_over_budget, known->error_over_budget)) {
    *known = error;
  }
}

void Findings::conclude(PathCheck& check) const {
  check.layers = layers_;
  check.first_failure = first_failure_;
  check.passed = !layers_.empty() && !first_failure_;
  check.worst_error_over_budget = 0;
  for (const LayerError& layer : layers_) {
    if (worse(layer.error_over_budget, check.worst_error_over_budget)) {
      check.worst_error_over_budget = layer.error_over_budget;
    }
  }
}

void compare_passes(const Model& model, const PassResult& got, const PassResult& want,
                    const Budget& budget, Findings& findings) {
  for (size_t i = 0; i < want.forward.size(); ++i) {
    const engine::Observed& right = want.forward[i];
    if (right.is_gates()) continue;
    // An untrained head may happen to cancel the output before it.
    const bool borrows = i > 0 && right.name == "prediction";
    const double floor = borrows ? kBorrowed * largest(want.forward[i - 1].values) : 0;
    const double error = relative_error(got.forward.at(i).values, right.values, floor);
    findings.add({"forward", right.layer, right.name, error / budget.tolerance});
  }

  std::map<std::string, double> layer_largest;
  std::vector<std::string> layers;
  for (size_t i = 0; i < model.parameters.size(); ++i) {
    const std::string& layer = model.parameters[i].layer;
    if (!layer_largest.contains(layer)) layers.push_back(layer);
    layer_largest[layer] = std::max(layer_largest[layer], largest(want.gradients[i]));
  }
  // A fault spreads towards the input, so the last wrong tensor is where it began.
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    for (size_t i = model.parameters.size(); i-- > 0;) {
      const ParameterInfo& info = model.parameters[i];
      if (info.layer != *layer) continue;
      findings.add({"backward", *layer, info.name,
                    gradient_error_over_budget(info, got.gradients.at(i), want.gradients[i],
                                               layer_largest[*layer], budget)});
    }
  }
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

}  // namespace lockstep::verify
