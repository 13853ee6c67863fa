// S4 and S4D.

#include <numbers>

#include "models/fills.h"
#include "models/hippo.h"
#include "models/mixers.h"

namespace lockstep {
namespace {

constexpr double kRootHalf = std::numbers::sqrt2 / 2;

int mode_count(const ModelDefinition& sizes) {
  if (sizes.state % 2 != 0) throw Error("state: must be even for S4 and S4D");
  return sizes.state / 2;
}

void fill_skip(std::span<float> values, RandomStream& random) {
  random.fill_normal(values);
}

void fill_output(std::span<float> values, RandomStream& random) {
  random.fill_normal(values, kRootHalf);
}

void fill_conjugate_output(std::span<float> values, RandomStream& random) {
  fill_output(values, random);
  for (size_t i = 1; i < values.size(); i += 2) values[i] = -values[i];
}

Mixer gated(const StateSpace& system, const Affine& out) {
  return [=](Value x) {
    const Value y = activate(Activation::kGelu, convolve_state_space(x, system));
    const auto halves = split(linear(y, out), {x.width, x.width});
    return gate(halves[0], Activation::kSigmoid, halves[1]);
  };
}

void convert_output(const StateSpace& system, std::vector<std::vector<float>>& values, int length) {
  const int64_t modes = system.log_decay.shape[1];
  std::vector<float>& stored = values[system.c.index];
  const std::vector<float>& low_rank = values[system.p->index];
  for (int64_t feature = 0; feature < system.log_decay.shape[0]; ++feature) {
    std::vector<ComplexDouble> c;
    std::vector<ComplexDouble> lambda;
    std::vector<ComplexDouble> p;
    for (int64_t i = feature * modes; i < (feature + 1) * modes; ++i) {
      c.emplace_back(stored[2 * i], stored[2 * i + 1]);
      p.emplace_back(low_rank[2 * i], low_rank[2 * i + 1]);
      lambda.emplace_back(-portable::exp(values[system.log_decay.index][i]),
                          -values[system.frequency.index][i]);
    }
    c = truncate_output(c, lambda, p, portable::exp(values[system.log_step.index][feature]),
                        length);
    for (int64_t n = 0; n < modes; ++n) {
      stored[2 * (feature * modes + n)] = static_cast<float>(c[n].real());
      stored[2 * (feature * modes + n) + 1] = static_cast<float>(c[n].imag());
    }
  }
}

Mixer make_legs(const ParameterScope& scope, const ModelDefinition& sizes, bool low_rank) {
  const int width = sizes.width;
  const int modes = mode_count(sizes);
  const std::vector<LegsMode> legs = legs_modes(sizes.state);
  const ParameterScope kernel = scope.with(Gradient::kCancelling) / "block.layer.kernel";
  const Shape complex{1, width, modes, 2};
  const auto dynamics = [&](const char* name, const Shape& shape, auto value) {
    return kernel.add(name, shape, each_element([&](int i, RandomStream&) { return value(i); }),
                      Role::kDynamics);
  };
  const auto b_at = [&](int i) { return legs[i / 2 % modes].b; };

  StateSpace system;
  system.frequency_sign = -1;
  system.skip = scope.add("block.layer.D", {1, width}, fill_skip);
  system.log_step = kernel.add("inv_dt", {width, 1}, each_element(draw_log_step), Role::kDynamics);
  system.c = kernel.add("C", complex, fill_conjugate_output);
  system.b = dynamics("B", complex, [&](int i) {
    return i % 2 == 0 ? b_at(i).real() : std::clamp(b_at(i).imag(), -2.0, 2.0);
  });
  system.log_decay = kernel.constant("A_real", {width, modes}, -std::numbers::ln2, Role::kDynamics);
  system.frequency =
      dynamics("A_imag", {width, modes}, [&](int i) { return legs[i % modes].frequency; });
  if (low_rank) {
    system.p = dynamics("P", complex, [&](int i) {
      return (i % 2 == 0 ? b_at(i).real() : b_at(i).imag()) * kRootHalf;
    });
    kernel.convert_for_length(
        "l_kernel", [=](auto& values, int length) { convert_output(system, values, length); });
  }
  return gated(system, scope.linear("block.output_linear.0", width, 2 * width));
}

}  // namespace

Mixer make_s4d_lin(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const int width = sizes.width;
  const int modes = mode_count(sizes);
  const auto frequency = [=](int i, RandomStream&) { return std::numbers::pi * (i % modes); };
  const ParameterScope kernel = scope.with(Gradient::kCancelling) / "kernel";
  StateSpace system;
  system.log_step = kernel.add("log_dt", {width}, each_element(draw_log_step));
  system.c = kernel.add("C", {width, modes, 2}, fill_output);
  system.log_decay = kernel.constant("log_A_real", {width, modes}, -std::numbers::ln2);
  system.frequency = kernel.add("A_imag", {width, modes}, each_element(frequency));
  system.skip = scope.add("D", {width}, fill_skip);
  return gated(system, scope.linear("out", width, 2 * width));
}

Mixer make_s4d_legs(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  return make_legs(scope, sizes, false);
}

Mixer make_s4(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  return make_legs(scope, sizes, true);
}

}  // namespace lockstep
