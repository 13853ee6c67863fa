// Mamba, Mamba-2 and Mamba-3.

#include <cmath>

#include "models/fills.h"
#include "models/mixers.h"

namespace lockstep {
namespace {

constexpr int kMambaTaps = 4;

/// The two rows of the zoo differ in names and in `dynamics` alone.
Mixer make_selective(const ParameterScope& scope, const ModelDefinition& sizes,
                     const std::string& filter_name, Role dynamics) {
  const int inner = 2 * sizes.width;
  const int state = sizes.state;
  const int rank = (sizes.width + 15) / 16;
  const auto log_index = [=](int i, RandomStream&) { return portable::log(i % state + 1); };

  const Affine in = scope.linear("in_proj", sizes.width, 2 * inner, false);
  const Affine filter = scope.convolution(filter_name, 1, inner, kMambaTaps);
  const Affine select = scope.linear("x_proj", inner, rank + 2 * state, false);
  scope.skip_draws(int64_t{inner} * (rank + 1));  // PyTorch's own dt_proj, which is replaced
  const Affine step{scope.uniform("dt_proj.weight", {inner, rank}, 1 / std::sqrt(rank)),
                    scope.add("dt_proj.bias", {inner}, each_element(draw_step_bias))};
  const Param log_rate = scope.add("A_log", {inner, state}, each_element(log_index), dynamics);
  const Param skip = scope.constant("D", {inner}, 1, dynamics);
  const Affine out = scope.linear("out_proj", inner, sizes.width, false);
  return [=](Value x) {
    const auto uz = split(linear(x, in), {inner, inner});
    const Value u = activate(Activation::kSilu, convolve_depthwise(uz[0], filter));
    const auto dbc = split(linear(u, select), {rank, state, state});
    const Value delta = activate(Activation::kSoftplus, linear(dbc[0], step));
    const Value y = selective_scan(u, delta, dbc[1], dbc[2], log_rate, skip);
    return linear(gate(y, Activation::kSilu, uz[1]), out);
  };
}

int head_count(const ModelDefinition& sizes) {
  if (2 * sizes.width % sizes.head_width != 0)
    throw Error("head_width: must divide twice the width");
  return 2 * sizes.width / sizes.head_width;
}

Value step_size(Value raw, const Param& bias) {
  return activate(Activation::kSoftplus, raw + broadcast(bias, raw));
}

}  // namespace

Mixer make_mamba(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  return make_selective(scope, sizes, "conv", Role::kOrdinary);
}

Mixer make_mamba_upstream(const ParameterScope& scope, const ModelDefinition& sizes,
                          int /*sweep*/) {
  return make_selective(scope / "block", sizes, "conv1d", Role::kDynamics);
}

Mixer make_mamba2(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const ParameterScope block = scope / "block";
  const int inner = 2 * sizes.width;
  const int state = sizes.state;
  const int heads = head_count(sizes);
  const auto draw_log_rate = [](int, RandomStream& random) {
    return portable::log(random.uniform(1, 16));
  };

  const Affine in = block.linear("in_proj", sizes.width, 2 * inner + 2 * state + heads, false);
  const Affine filter = block.convolution("conv1d", 1, inner + 2 * state, kMambaTaps);
  const Param step_bias =
      block.add("dt_bias", {heads}, each_element(draw_step_bias), Role::kDynamics);
  const Param log_rate = block.add("A_log", {heads}, each_element(draw_log_rate), Role::kDynamics);
  const Param skip = block.constant("D", {heads}, 1, Role::kDynamics);
  const Affine norm = block.rms_norm("norm", inner);
  const Affine out = block.linear("out_proj", inner, sizes.width, false);
  return [=](Value x) {
    const auto zwd = split(linear(x, in), {inner, inner + 2 * state, heads});
    const auto ubc = split(activate(Activation::kSilu, convolve_depthwise(zwd[1], filter)),
                           {inner, state, state});
    const Value delta = step_size(zwd[2], step_bias);
    const Value rate = gate(delta, Activation::kExp, broadcast(log_rate, x));
    const Value y = headed_scan({ubc[2], ubc[1], ubc[0], rate, delta, delta, state}, skip);
    return linear(normalize(gate(y, Activation::kSilu, zwd[0]), norm), out);
  };
}

Mixer make_mamba3(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const ParameterScope block = scope / "block";
  const int inner = 2 * sizes.width;
  const int state = sizes.state;
  const int heads = head_count(sizes);
  if (state % 4 != 0) throw Error("state: must be a multiple of 4 for Mamba-3");

  const Affine in =
      block.linear("in_proj", sizes.width, 2 * inner + 2 * state + 3 * heads + state / 4, false);
  const Param step_bias =
      block.add("dt_bias", {heads}, each_element(draw_step_bias), Role::kDynamics);
  const Affine key_norm = block.rms_norm("B_norm", state);
  const Affine query_norm = block.rms_norm("C_norm", state);
  const Param key_bias = block.constant("B_bias", {heads, 1, state}, 1);
  const Param query_bias = block.constant("C_bias", {heads, 1, state}, 1);
  const Param skip = block.constant("D", {heads}, 1, Role::kDynamics);
  const Affine out = block.linear("out_proj", inner, sizes.width, false);
  return [=](Value x) {
    enum { kZ, kV, kB, kC, kDelta, kA, kTau, kPhi };
    const auto part =
        split(linear(x, in), {inner, inner, state, state, heads, heads, heads, state / 4});
    const Value delta = step_size(part[kDelta], step_bias);
    const Value rate = gate(delta, Activation::kDecayRate, part[kA]);
    // A position enters the state twice: at once, and with the next position's other share.
    const Value now = gate(delta, Activation::kSigmoid, part[kTau]);
    const Value carry = now + shift(gate(delta, Activation::kOneMinusSigmoid, part[kTau]), 1);
    const Value b = normalize(part[kB], key_norm);
    const Value c = normalize(part[kC], query_norm);
    const Value turn = activate(Activation::kTanh, part[kPhi]);
    const auto [key, query] = rotate(b, c, key_bias, query_bias, turn, delta);
    const Value y = headed_scan({query, key, part[kV], rate, carry, now, state}, skip);
    return linear(gate(y, Activation::kSilu, part[kZ]), out);
  };
}

}  // namespace lockstep
