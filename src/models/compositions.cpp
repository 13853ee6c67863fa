#include "models/compositions.h"

#include "models/mixers.h"
#include "ops/lattice_ops.h"

namespace lockstep {
namespace {

std::string layer_name(int index) {
  return "layer " + std::to_string(index);
}

std::string numbered(const char* name, int index) {
  return name + ("." + std::to_string(index));
}

/// x + mixer(LN(x)), on the lines of one axis.
struct Residual {
  Axis axis;
  Affine norm;
  Mixer mixer;

  Residual(const ParameterScope& nd, const ModelDefinition& definition, const char* norms,
           int index, Axis along, int sweep)
      : axis(along) {
    const ParameterScope scope = nd.in_layer(layer_name(index), axis);
    norm = scope.layer_norm(numbered(norms, index), definition.width);
    mixer = find_mixer(definition.mixer).make(scope / numbered("mixers", index), definition, sweep);
  }

  Value operator()(Value x) const {
    const Value y = mixer(normalize(x, norm));
    require(same_shape(x, y), "a mixer must return the shape that it was given");
    return x + y;
  }
};

/// The compositions scan and flatten.
Mixer sweeps(const ParameterScope& nd, const ModelDefinition& definition) {
  const bool flat = definition.composition == Composition::kFlatten;
  const int axes = flat ? 1 : definition.lattice.rank() + 1;
  std::vector<Residual> layers;
  for (int i = 0; i < definition.depth; ++i) {
    layers.emplace_back(nd, definition, "norms", i, flat ? kFlattened : i % axes, i / axes);
  }
  return [=](Value x) {
    Axis axis = x.pass->grid().last_axis();
    for (size_t i = 0; i < layers.size(); ++i) {
      x.pass->enter_layer(layer_name(static_cast<int>(i)));
      if (axis != kFlattened) x = regroup(x, axis, layers[i].axis);
      axis = layers[i].axis;
      x = layers[i](x);
      x.pass->observe("output", x);
    }
    return regroup(x, axis, x.pass->grid().last_axis());
  };
}

Mixer cafa(const ParameterScope& nd, const ModelDefinition& definition) {
  const int width = definition.width;
  const int axes = definition.lattice.rank();
  if (axes == 0) throw Error("composition: cafa needs a lattice with at least one axis");
  const auto in_layer = [&](int i) { return nd.in_layer(layer_name(i)); };
  const auto maps = [&](const char* name, int per_layer, bool bias, Gradient gradient) {
    std::vector<Affine> all;
    for (int m = 0; m < definition.depth * per_layer; ++m) {
      all.push_back(
          in_layer(m / per_layer).with(gradient).linear(numbered(name, m), width, width, bias));
    }
    return all;
  };
  // The gradients of a softmax's inputs sum to zero.
  const std::vector<Affine> queries = maps("q", axes, false, Gradient::kCancelling);
  const std::vector<Affine> keys = maps("k", axes, false, Gradient::kCancelling);
  const std::vector<Affine> outs = maps("out", 1, true, Gradient::kOrdinary);
  std::vector<Param> biases;
  std::vector<Affine> norms;
  std::vector<Residual> along_time;
  for (int i = 0; i < definition.depth; ++i) {
    for (int j = 0; j < axes; ++j) {
      const int64_t length = definition.lattice.shape()[j];
      biases.push_back(in_layer(i)
                           .with(Gradient::kCancelling)
                           .constant(numbered("bias", i * axes + j), {length, length}, 0));
    }
    norms.push_back(in_layer(i).layer_norm(numbered("norms", i), width));
    along_time.emplace_back(nd, definition, "time_norms", i, 0, i);
  }
  return [=](Value x) {
    Axis axis = axes;
    for (size_t i = 0; i < norms.size(); ++i) {
      x.pass->enter_layer(layer_name(static_cast<int>(i)));
      x = regroup(x, axis, axes);
      Value u = normalize(x, norms[i]);
      for (int j = 0; j < axes; ++j) {
        const size_t m = i * axes + j;
        const Value pooled = axis_mean(u, j + 1);
        const Value query = linear(pooled, queries[m]);
        u = attend_along_axis(u, query, linear(pooled, keys[m]), biases[m], j + 1);
      }
      axis = 0;
      x = along_time[i](regroup(x + linear(u, outs[i]), axes, axis));
      x.pass->observe("output", x);
    }
    return regroup(x, axis, axes);
  };
}

}  // namespace

Mixer compose(const ParameterScope& scope, const ModelDefinition& definition) {
  return definition.composition == Composition::kCafa ? cafa(scope, definition)
                                                      : sweeps(scope, definition);
}

}  // namespace lockstep
