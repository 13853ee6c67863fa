#include "models/model.h"

#include <fmt/format.h>

#include <cmath>

#include "models/compositions.h"
#include "ops/pass.h"

namespace lockstep {
namespace {

// Flat buffers are indexed by 32 bits, and a checkpoint holds 3 GiB.
constexpr int64_t kMostParameters = 500'000'000;

void check_sizes(const ModelDefinition& definition) {
  const auto check = [](const char* field, int value, int most) {
    if (value < 1 || value > most) {
      throw Error(fmt::format("{}: must be from 1 to {}, not {}", field, most, value));
    }
  };
  check("width", definition.width, 8192);
  check("depth", definition.depth, 256);
  check("state", definition.state, 256);
  check("head_width", definition.head_width, 16384);
  check("heads", definition.heads, 8192);
}

}  // namespace

Model build_model(const ModelDefinition& definition, std::optional<uint32_t> seed) {
  check_sizes(definition);
  Model model;
  model.lattice = definition.lattice;
  model.lr = definition.lr.value_or(kUsualLr);
  if (!(model.lr > 0 && model.lr <= 1)) {
    throw Error(fmt::format("lr: must be above 0 and at most 1, not {}", model.lr));
  }
  model.width = definition.width;
  RandomStream random(seed.value_or(0));
  const ParameterScope root(model, seed ? &random : nullptr);
  const Affine in = root.in_layer("in_proj").linear("in_proj", 1, definition.width);
  const Mixer layers = compose(root / "nd", definition);
  model.head = root.in_layer(kHeadLayer).linear("head", definition.width, 1);
  model.body = [=](Value input) {
    input.pass->enter_layer("in_proj");
    const Value x = linear(input, in);
    x.pass->observe("output", x);
    return layers(x);
  };
  return model;
}

int64_t parameter_count(const ModelDefinition& definition) {
  int64_t count = 0;
  for (const ParameterInfo& parameter : build_model(definition, std::nullopt).parameters) {
    if (parameter.layer != kHeadLayer) count += parameter.size;
  }
  if (count > kMostParameters) {
    throw Error(fmt::format("width: with this depth it makes {} parameters, and the limit is {}",
                            count, kMostParameters));
  }
  return count;
}

void convert_for_lengths(Model& model, int t_len) {
  const Grid grid{1, t_len, model.lattice};
  for (LengthConversion& conversion : model.conversions) {
    if (conversion.length != 0) continue;
    conversion.length = grid.length(conversion.axis);
    conversion.convert(model.values, grid.length(conversion.axis));
  }
}

double weight_norm(const Model& model) {
  double sum = 0;
  for (size_t i = 0; i < model.parameters.size(); ++i) {
    if (model.parameters[i].layer == kHeadLayer) continue;
    for (const double value : model.values[i]) sum += value * value;
  }
  return std::sqrt(sum);
}

}  // namespace lockstep
