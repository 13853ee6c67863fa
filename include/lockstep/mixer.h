#pragma once

// A mixer maps (lines, length, width) to the same shape. See docs/adding-a-mixer.md.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/ops.h"
#include "lockstep/random.h"
#include "lockstep/zoo.h"

namespace lockstep {

struct Model;

/// How the optimizer treats a parameter.
enum class Role {
  kOrdinary,  // weight decay unless it is one-dimensional
  kDynamics,  // a lower rate, and no weight decay
};

/// What the float64 check may expect of a parameter's gradient; see docs/verification.md.
enum class Gradient {
  kOrdinary,
  kCancelling,  // a sum that can cancel to next to nothing, as for a `StateSpace`'s modes
};

/// Adds parameters to a model under a common prefix. Random draws happen in the order of the calls.
class ParameterScope {
 public:
  using Fill = std::function<void(std::span<float> values, RandomStream& random)>;
  /// Changes the model's values, given the length of this layer's lines.
  using Conversion = std::function<void(std::vector<std::vector<float>>& values, int length)>;

  /// Without a stream, only names and shapes are noted.
  ParameterScope(Model& model, RandomStream* random) : model_(&model), random_(random) {}

  /// Names in the new scope start with `name` and a dot.
  ParameterScope operator/(const std::string& name) const;
  /// Counts what follows towards a layer, whose lines run along `axis`.
  ParameterScope in_layer(std::string layer, int axis = 0) const;
  /// Declares the gradients of the parameters that are added through the new scope.
  ParameterScope with(Gradient gradient) const;

  Param add(const std::string& name, Shape shape, const Fill& fill,
            Role role = Role::kOrdinary) const;
  Param constant(const std::string& name, Shape shape, double value,
                 Role role = Role::kOrdinary) const;
  /// Uniform in ±bound.
  Param uniform(const std::string& name, Shape shape, double bound) const;
  /// Draws `count` uniforms and drops them.
  void skip_draws(int64_t count) const;

  /// These start as PyTorch's modules do, with the tensors `name.weight` and `name.bias`.
  Affine linear(const std::string& name, int inputs, int outputs, bool bias = true) const;
  Affine convolution(const std::string& name, int inputs_per_group, int outputs, int taps) const;
  Affine layer_norm(const std::string& name, int width) const;
  Affine rms_norm(const std::string& name, int width) const;

  /// Runs `convert` once, before the first pass. An int64 scalar `name` is stored with the
  /// weights: 0 before, and the length after.
  void convert_for_length(const std::string& name, Conversion convert) const;

 private:
  Model* model_;
  RandomStream* random_;
  std::string prefix_;
  std::string layer_;
  int axis_ = 0;
  Gradient gradient_ = Gradient::kOrdinary;
};

using Mixer = std::function<Value(Value)>;

/// `sweep` counts the earlier layers along the same axis. Throws `Error` on sizes that do not
/// fit, starting with the field at fault and a colon.
using MakeMixer =
    std::function<Mixer(const ParameterScope& scope, const ModelDefinition& sizes, int sweep)>;

/// Makes `name` usable as a row's mixer. `label` is the `mixer` field of results.
void register_mixer(const std::string& name, const std::string& label, MakeMixer make);

std::vector<std::string> mixer_names();

}  // namespace lockstep
