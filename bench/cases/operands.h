#pragma once

#include <cmath>
#include <string>

#include "cases/operator_cases.h"

namespace lockstep::cases {

/// A parameter that enters the operator as activations.
struct Input {
  Param param;

  Value operator()(Pass& pass) const { return as_value(param, pass); }
};

/// Draws a case's tensors. None is constant, since ones and zeros would hide mistakes.
class Operands : public Sizes {
 public:
  Operands(const Sizes& sizes, ParameterScope scope) : Sizes(sizes), scope_(std::move(scope)) {}

  Operands with(Gradient gradient) const { return {*this, scope_.with(gradient)}; }

  Param uniform(const std::string& name, Shape shape, double low = -1, double high = 1) const {
    return scope_.add(name, std::move(shape), [=](std::span<float> values, RandomStream& random) {
      for (float& value : values) value = static_cast<float>(random.uniform(low, high));
    });
  }

  Input along(Axis axis, const std::string& name, int features, double low = -2,
              double high = 2) const {
    return {uniform(name, {grid.lines(axis), grid.length(axis), features}, low, high)};
  }
  Input input(const std::string& name, int features, double low = -2, double high = 2) const {
    return along(0, name, features, low, high);
  }

  /// The weight is (outputs, ...), scaled so that outputs are about as large as inputs.
  Affine affine(const std::string& name, const Shape& shape, bool bias = true) const {
    const double bound = std::sqrt(1.0 * shape[0] / element_count(shape));
    Affine map{uniform(name + ".weight", shape, -bound, bound), std::nullopt};
    if (bias) map.bias = uniform(name + ".bias", {shape[0]});
    return map;
  }

  void need(bool condition, const char* what) const {
    if (!condition) throw UnfitSizes(std::string("it needs ") + what);
  }

 private:
  ParameterScope scope_;
};

}  // namespace lockstep::cases
