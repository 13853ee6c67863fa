// References for S4 and S4D. Complex numbers are pairs of real tensors, which every device has.

#include <ATen/TensorOperators.h>

#include "core/portable_math.h"
#include "ops/reference/mps_forms.h"
#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {
namespace {

struct Pair {
  at::Tensor re, im;

  Pair conj() const { return {re, -im}; }
  Pair sum() const { return {re.sum(-1, true), im.sum(-1, true)}; }
  Pair operator+(const Pair& b) const { return {re + b.re, im + b.im}; }
  Pair operator-(const Pair& b) const { return {re - b.re, im - b.im}; }
  Pair operator*(const at::Tensor& b) const { return {re * b, im * b}; }
  Pair operator*(const Pair& b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  Pair inverse() const { return conj() * (re * re + im * im).reciprocal(); }
  Pair exp() const { return Pair{im.cos(), im.sin()} * re.exp(); }
  Pair expm1() const {
    const at::Tensor half_sine = (im / 2).sin();
    const at::Tensor growth = re.is_mps() ? expm1_for_mps(re) : re.expm1();
    return {growth * im.cos() - 2 * half_sine * half_sine, re.exp() * im.sin()};
  }
};

/// Everything is (width, modes), or broadcasts to it.
struct Modes {
  at::Tensor step;
  Pair lambda, b, c, p;
};

/// (count, 1, 1)
at::Tensor table(Value x, const std::string& name, int count,
                 const std::function<double(int)>& entry) {
  const auto make = [&] {
    std::vector<double> values(count);
    for (int i = 0; i < count; ++i) values[i] = entry(i);
    return values;
  };
  return ReferencePass::of(*x.pass)
      .constants()
      .reals(name + std::to_string(x.length), make)
      .view({-1, 1, 1});
}

at::Tensor diagonal_kernel(const Modes& m, Value x) {
  const at::Tensor lags = table(x, "lags", x.length, [](int s) { return s; });
  const Pair z = m.lambda * m.step;
  return 2 * (m.b * m.c * z.expm1() * m.lambda.inverse() * (z * lags).exp()).re.sum(-1);
}

at::Tensor low_rank_kernel(const Modes& m, Value x) {
  const int length = x.length;
  const int count = length / 2 + 1;
  const auto point = [&](int64_t j) {
    return portable::circle(static_cast<double>(j % length) / length);
  };
  const Pair omega{table(x, "omega.re", count, [&](int f) { return point(f).cos; }),
                   table(x, "omega.im", count, [&](int f) { return -point(f).sin; })};
  const Pair lift{1 + omega.re, omega.im};
  // Divided through by Δ, so that its gradient is not the difference of two large terms.
  const Pair gap = Pair{2 * (1 - omega.re), -2 * omega.im} * m.step.reciprocal();
  const Pair direct = (gap - lift * m.lambda).inverse();
  const Pair mirrored = (gap - lift * m.lambda.conj()).inverse();
  const auto rho = [&](const Pair& top) { return (top * direct + top.conj() * mirrored).sum(); };
  const Pair q = m.p.conj();
  const Pair feedback = lift * rho(m.p * q);
  const Pair half =  // K̂/2, as (frequencies, width, 1)
      rho(m.b * m.c) -
      lift * rho(m.b * q) * rho(m.p * m.c) * Pair{1 + feedback.re, feedback.im}.inverse();

  // The inverse real DFT as a sum, which no precision setting can narrow.
  const auto basis = [&](const char* name, double portable::CirclePoint::*part) {
    const auto entry = [&](int i) {
      const int f = i % count;
      return point(int64_t{f} * (i / count)).*part * (f == 0 || 2 * f == length ? 2.0 : 4.0) /
             length;
    };
    return table(x, name, length * count, entry).view({length, count, 1});
  };
  return (basis("dft.cos", &portable::CirclePoint::cos) * half.re.squeeze(-1) -
          basis("dft.sin", &portable::CirclePoint::sin) * half.im.squeeze(-1))
      .sum(1);
}

}  // namespace

Value convolve_state_space(Value x, const StateSpace& system) {
  const at::Tensor step = tensor_of(system.log_step, x).view({x.width, 1}).exp();
  const auto pair = [&](const std::optional<Param>& param) {
    if (!param) return Pair{step.new_ones({1}), step.new_zeros({1})};
    const auto parts = tensor_of(*param, x).view({x.width, -1, 2}).unbind(-1);
    return Pair{parts[0], parts[1]};
  };
  const Modes modes{step,
                    {-tensor_of(system.log_decay, x).exp(),
                     system.frequency_sign * tensor_of(system.frequency, x)},
                    pair(system.b),
                    pair(system.c),
                    pair(system.p)};
  const at::Tensor kernel = system.p ? low_rank_kernel(modes, x) : diagonal_kernel(modes, x);
  return value_of(
      causal_filter(tensor_of(x), kernel) + tensor_of(system.skip, x).flatten() * tensor_of(x), x);
}

}  // namespace lockstep::reference
