#pragma once

// A model as plain data and one function over operators. It knows nothing of devices.

#include <optional>
#include <string>
#include <vector>

#include "lockstep/mixer.h"
#include "ops/grid.h"

namespace lockstep {

/// The optimizer's groups; see engine/recipe.h.
enum class Group { kDecayed, kPlain, kDynamics };

/// The learning rate of a row that sets none.
inline constexpr double kUsualLr = 3e-3;

struct ParameterInfo {
  std::string name;
  Shape shape;
  Group group = Group::kDecayed;
  std::string layer;  // "in_proj", "layer 0", ..., `kHeadLayer`
  int64_t size = 0;
  Gradient gradient = Gradient::kOrdinary;
};

inline constexpr const char* kHeadLayer = "head";

/// One vector for each parameter.
using Values = std::vector<std::vector<float>>;

struct LengthConversion {
  std::string name;
  Axis axis = 0;
  ParameterScope::Conversion convert;
  int64_t length = 0;  // 0 until converted
};

struct Model {
  Lattice lattice;
  double lr = kUsualLr;
  int width = 0;
  std::vector<ParameterInfo> parameters;
  Values values;
  std::vector<LengthConversion> conversions;
  /// From the input, one feature wide and in row-major order, to the output.
  Mixer body;
  std::optional<Affine> head;
};

/// Without a seed, `values` stays empty.
Model build_model(const ModelDefinition& definition, std::optional<uint32_t> seed);

Weights weights_of(const Model& model);
/// Throws `Error`, naming the tensor, unless the weights fit the model at this `t_len`.
void load_weights(Model& model, const Weights& weights, int t_len);
/// Runs the conversions that have not run yet.
void convert_for_lengths(Model& model, int t_len);
/// One L2 norm over all parameters but the head's.
double weight_norm(const Model& model);

}  // namespace lockstep
