#pragma once

// The parameters of S4 and S4D as their kernel generators see them. Rows of a tile are up to 16
// features, side by side in the lanes. The gradient G of a complex x is kept such that
// dLoss = Re(G·dx), which makes the chain rule a plain complex product.

#include "kernels/math/complex.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// The tensors, or their gradients. `b` and `p` may be null.
struct SsmTensors {
  float* log_step;   // (width)
  float* log_decay;  // (width, modes)
  float* frequency;  // (width, modes)
  float* b;          // (width, modes, 2)
  float* c;
  float* p;
  float* skip;  // (width)
};

struct SsmShape {
  int modes, length;
  float frequency_sign;
};

template <class Team>
struct SsmModes {
  using Vec = typename Team::Vec;
  using Number = Complex<Vec>;
  typename Team::Lanes features;
  SsmTensors tensors;
  SsmShape shape;

  LOCKSTEP_INLINE SsmModes(const Team& team, const SsmTensors& all, const SsmShape& sizes)
      : features(team.lanes(team.tile.first_row, team.tile.first_row + team.tile.rows)),
        tensors(all),
        shape(sizes) {}

  LOCKSTEP_INLINE Vec step() const { return exp(features.load(tensors.log_step)); }

  LOCKSTEP_INLINE Number eigenvalue(int n) const {
    Vec decay[1];
    Vec frequency[1];
    features.load_transposed({tensors.log_decay + n, shape.modes}, 1, decay);
    features.load_transposed({tensors.frequency + n, shape.modes}, 1, frequency);
    return {-exp(decay[0]), frequency[0] * shape.frequency_sign};
  }

  /// Mode n of `b`, `c` or `p`; 1 if the tensor is absent.
  LOCKSTEP_INLINE Number load(float* tensor, int n) const {
    if (tensor == nullptr) return {1.0F, 0.0F};
    Vec parts[2];
    features.load_transposed({tensor + 2 * n, 2 * shape.modes}, 2, parts);
    return {parts[0], parts[1]};
  }

  LOCKSTEP_INLINE void store_gradient(float* tensor, int n, Number gradient) const {
    if (tensor == nullptr) return;
    const Vec parts[2] = {gradient.re, -gradient.im};
    features.store_transposed({tensor + 2 * n, 2 * shape.modes}, 2, parts);
  }

  LOCKSTEP_INLINE void store_eigenvalue_gradient(const SsmTensors& gradients, int n, Number value,
                                                 Number gradient) const {
    const Vec decay[1] = {gradient.re * value.re};
    const Vec frequency[1] = {gradient.im * -shape.frequency_sign};
    features.store_transposed({gradients.log_decay + n, shape.modes}, 1, decay);
    features.store_transposed({gradients.frequency + n, shape.modes}, 1, frequency);
  }

  /// The skip term D·x is tap 0 of the same convolution.
  LOCKSTEP_INLINE void store_tap(Rows kernel, int s, Vec tap) const {
    features.store(kernel[s], tap + features.load_if(s == 0, tensors.skip));
  }

  /// Ends a backward pass that left each mode's share of the step's gradient in `step_terms`.
  LOCKSTEP_INLINE void finish(Team& team, const SsmTensors& gradients, Rows d_kernel,
                              Rows step_terms) const {
    team.sync();
    team.each(1, [&](int /*item*/) {
      features.store(gradients.log_step, features.sum_rows(step_terms, shape.modes));
      features.store(gradients.skip, features.load(d_kernel[0]));
    });
  }
};

}  // namespace lockstep::kernels
