#pragma once

// S4's convolution kernel, from four Cauchy sums per frequency and an inverse real DFT. The sums
// are ρ(B,C), ρ(B,Q), ρ(P,C) and ρ(P,Q) of docs/models.md, in that order.

#include "kernels/stages/ssm_modes.h"

namespace lockstep::kernels {

struct S4Inputs {
  static constexpr int kSums = 4;

  SsmTensors tensors;
  SsmShape shape;
  const float* circle;  // (length, 2): cos and sin of 2πj/length

  LOCKSTEP_INLINE int frequencies() const { return shape.length / 2 + 1; }

  template <class Vec>
  LOCKSTEP_INLINE Complex<Vec> one_plus_omega(int f) const {
    return {1.0F + circle[2 * f], -circle[2 * f + 1]};
  }
  template <class Vec>
  LOCKSTEP_INLINE Complex<Vec> twice_one_minus_omega(int f) const {
    return {2.0F * (1.0F - circle[2 * f]), 2.0F * circle[2 * f + 1]};
  }
  /// Tap s is the sum over f of Re(this·K̂[f]).
  template <class Vec>
  LOCKSTEP_INLINE Complex<Vec> inverse_dft(int f, int s) const {
    const float share =
        (f == 0 || 2 * f == shape.length ? 1.0F : 2.0F) / static_cast<float>(shape.length);
    const float* point = circle + 2 * (f * s % shape.length);
    return {point[0] * share, point[1] * share};
  }
};

/// Complex numbers in a (2·count, width) buffer.
template <class Team>
struct ComplexRows {
  using Number = Complex<typename Team::Vec>;
  typename Team::Lanes features;
  Rows rows;

  LOCKSTEP_INLINE Number load(int i) const {
    return {features.load(rows[2 * i]), features.load(rows[2 * i + 1])};
  }
  LOCKSTEP_INLINE void store(int i, Number value) const {
    features.store(rows[2 * i], value.re);
    features.store(rows[2 * i + 1], value.im);
  }
};

/// One mode, and what it gives at one frequency.
template <class Team>
struct S4Mode {
  using Vec = typename Team::Vec;
  using Number = Complex<Vec>;
  Vec step;
  Number lambda, b, c, p;

  LOCKSTEP_INLINE S4Mode(const SsmModes<Team>& modes, int n)
      : step(modes.step()),
        lambda(modes.eigenvalue(n)),
        b(modes.load(modes.tensors.b, n)),
        c(modes.load(modes.tensors.c, n)),
        p(modes.load(modes.tensors.p, n)) {}

  LOCKSTEP_INLINE Number numerator(int sum) const {
    return (sum < 2 ? b : p) * (sum % 2 == 0 ? c : p.conj());
  }
  /// Δ / (2(1 − ω) − (1 + ω)·Δ·pole)
  LOCKSTEP_INLINE Number resolvent(const S4Inputs& in, int f, Number pole) const {
    return (in.twice_one_minus_omega<Vec>(f) - in.one_plus_omega<Vec>(f) * (pole * step))
               .inverse() *
           step;
  }
};

struct S4Kernel {
  S4Inputs in;
  Rows terms;   // complex (frequencies, 4, modes) scratch
  Rows sums;    // complex (frequencies, 4), saved: K̂, ρ(B,Q), ρ(P,C), the Woodbury factor
  Rows kernel;  // (length, width)

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    using Number = Complex<Vec>;
    constexpr int kSums = S4Inputs::kSums;
    const SsmModes<Team> modes(team, in.tensors, in.shape);
    const ComplexRows<Team> parts{modes.features, terms};
    const ComplexRows<Team> rho{modes.features, sums};
    team.each(in.shape.modes, [&](int n) {
      const S4Mode<Team> mode(modes, n);
      for (int f = 0; f < in.frequencies(); ++f) {
        const Number direct = mode.resolvent(in, f, mode.lambda);
        const Number mirrored = mode.resolvent(in, f, mode.lambda.conj());
        LOCKSTEP_UNROLL
        for (int i = 0; i < kSums; ++i) {
          parts.store((f * kSums + i) * in.shape.modes + n,
                      mode.numerator(i) * direct + mode.numerator(i).conj() * mirrored);
        }
      }
    });
    team.sync();
    team.each(in.frequencies(), [&](int f) {
      Number r[kSums];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const Rows first{terms[2 * (f * kSums + i) * in.shape.modes], terms.stride};
        r[i] = {modes.features.sum_rows(first.every(2), in.shape.modes),
                modes.features.sum_rows(first.every(2, 1), in.shape.modes)};
      }
      const Number lift = in.one_plus_omega<Vec>(f);
      r[3] = lift * (Number{1.0F, 0.0F} + lift * r[3]).inverse();  // the Woodbury factor
      r[0] = (r[0] - r[3] * r[1] * r[2]) * 2.0F;
      LOCKSTEP_UNROLL
      for (int i = 0; i < kSums; ++i) rho.store(f * kSums + i, r[i]);
    });
    team.sync();
    team.each(in.shape.length, [&](int s) {
      Vec tap = 0.0F;
      LOCKSTEP_PIPELINE
      for (int f = 0; f < in.frequencies(); ++f) {
        tap = tap + (in.inverse_dft<Vec>(f, s) * rho.load(f * kSums)).re;
      }
      modes.store_tap(kernel, s, tap);
    });
  }
};

struct S4KernelBackward {
  S4Inputs in;
  SsmTensors gradients;
  Rows sums;    // as `S4Kernel` left them
  Rows d_sums;  // scratch
  Rows d_kernel;
  Rows step_terms;  // (modes, width) scratch

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    using Number = Complex<Vec>;
    constexpr int kSums = S4Inputs::kSums;
    const SsmModes<Team> modes(team, in.tensors, in.shape);
    const ComplexRows<Team> rho{modes.features, sums};
    const ComplexRows<Team> d_rho{modes.features, d_sums};
    team.each(in.frequencies(), [&](int f) {
      Number gradient{0.0F, 0.0F};
      LOCKSTEP_PIPELINE
      for (int s = 0; s < in.shape.length; ++s) {
        gradient = gradient + in.inverse_dft<Vec>(f, s) * (modes.features.load(d_kernel[s]) * 2.0F);
      }
      const Number woodbury = rho.load(f * kSums + 3);
      const Number left = woodbury * rho.load(f * kSums + 1);
      const Number right = woodbury * rho.load(f * kSums + 2);
      d_rho.store(f * kSums, gradient);
      d_rho.store(f * kSums + 1, gradient * right * -1.0F);
      d_rho.store(f * kSums + 2, gradient * left * -1.0F);
      d_rho.store(f * kSums + 3, gradient * left * right);
    });
    team.sync();
    team.each(in.shape.modes, [&](int n) { mode_gradients(modes, d_rho, n); });
    modes.finish(team, gradients, d_kernel, step_terms);
  }

  template <class Team>
  LOCKSTEP_INLINE void mode_gradients(const SsmModes<Team>& modes, const ComplexRows<Team>& d_rho,
                                      int n) const {
    using Vec = typename Team::Vec;
    using Number = Complex<Vec>;
    constexpr int kSums = S4Inputs::kSums;
    const S4Mode<Team> mode(modes, n);
    const Number zero{0.0F, 0.0F};
    Number d_top[kSums] = {zero, zero, zero, zero};
    Number d_lambda = zero;
    Vec d_step = 0.0F;
    for (int f = 0; f < in.frequencies(); ++f) {
      const Number direct = mode.resolvent(in, f, mode.lambda);
      const Number mirrored = mode.resolvent(in, f, mode.lambda.conj());
      Number d_direct = zero;
      Number d_mirrored = zero;
      LOCKSTEP_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const Number gradient = d_rho.load(f * kSums + i);
        d_top[i] = d_top[i] + gradient * direct + (gradient * mirrored).conj();
        d_direct = d_direct + gradient * mode.numerator(i);
        d_mirrored = d_mirrored + gradient * mode.numerator(i).conj();
      }
      // A resolvent g has the slopes (1 + ω)·g² in its pole and 2(1 − ω)·g²/Δ in log Δ.
      d_direct = d_direct * direct * direct;
      d_mirrored = d_mirrored * mirrored * mirrored;
      const Number lift = in.one_plus_omega<Vec>(f);
      d_lambda = d_lambda + d_direct * lift + (d_mirrored * lift).conj();
      d_step = d_step + ((d_direct + d_mirrored) * in.twice_one_minus_omega<Vec>(f)).re;
    }
    const Number q = mode.p.conj();
    modes.store_gradient(gradients.b, n, d_top[0] * mode.c + d_top[1] * q);
    modes.store_gradient(gradients.c, n, d_top[0] * mode.b + d_top[2] * mode.p);
    modes.store_gradient(
        gradients.p, n,
        d_top[2] * mode.c + d_top[3] * q + (d_top[1] * mode.b + d_top[3] * mode.p).conj());
    modes.store_eigenvalue_gradient(gradients, n, mode.lambda, d_lambda);
    modes.features.store(step_terms[n], d_step / mode.step);
  }
};

}  // namespace lockstep::kernels
