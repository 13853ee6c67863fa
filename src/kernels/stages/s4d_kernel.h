#pragma once

// S4D's convolution kernel: K[s] = 2·Re Σₙ Wₙ·exp(s·zₙ), with z = Δλ and W = B·C·(exp(z) − 1)/λ.

#include "kernels/stages/ssm_modes.h"

namespace lockstep::kernels {

struct S4dKernel {
  SsmTensors tensors;
  SsmShape shape;
  Rows terms;   // (modes·length, width) scratch
  Rows kernel;  // (length, width)

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const SsmModes<Team> modes(team, tensors, shape);
    team.each(shape.modes, [&](int n) {
      const auto lambda = modes.eigenvalue(n);
      const auto z = lambda * modes.step();
      const auto w =
          modes.load(tensors.b, n) * modes.load(tensors.c, n) * complex_expm1(z) * lambda.inverse();
      for (int s = 0; s < shape.length; ++s) {
        const auto term = w * complex_exp(z * static_cast<float>(s));
        modes.features.store(terms[s * shape.modes + n], term.re);
      }
    });
    team.sync();
    team.each(shape.length, [&](int s) {
      const Rows tap{terms[s * shape.modes], terms.stride};
      modes.store_tap(kernel, s, modes.features.sum_rows(tap, shape.modes) * 2.0F);
    });
  }
};

struct S4dKernelBackward {
  SsmTensors tensors, gradients;
  SsmShape shape;
  Rows d_kernel;
  Rows step_terms;  // (modes, width) scratch

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    using Number = Complex<Vec>;
    const SsmModes<Team> modes(team, tensors, shape);
    team.each(shape.modes, [&](int n) {
      const Vec step = modes.step();
      const Number lambda = modes.eigenvalue(n);
      const Number b = modes.load(tensors.b, n);
      const Number c = modes.load(tensors.c, n);
      const Number z = lambda * step;
      Number d_w{0.0F, 0.0F};
      Number moment{0.0F, 0.0F};  // d_w with each tap weighted by its s
      LOCKSTEP_PIPELINE
      for (int s = 0; s < shape.length; ++s) {
        const Vec lag = static_cast<float>(s);
        const Number term = complex_exp(z * lag) * (modes.features.load(d_kernel[s]) * 2.0F);
        d_w = d_w + term;
        moment = moment + term * lag;
      }
      const Number rise = complex_expm1(z);
      const Number inverse = lambda.inverse();
      const Number gain = b * c * inverse;
      const Number d_z = gain * (moment * rise + d_w * (rise + Number{1.0F, 0.0F}));
      const Number d_bc = d_w * rise * inverse;
      modes.store_gradient(gradients.b, n, d_bc * c);
      modes.store_gradient(gradients.c, n, d_bc * b);
      modes.store_eigenvalue_gradient(gradients, n, lambda, d_z * step - d_bc * gain);
      modes.features.store(step_terms[n], (d_z * z).re);
    });
    modes.finish(team, gradients, d_kernel, step_terms);
  }
};

}  // namespace lockstep::kernels
