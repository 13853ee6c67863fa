#pragma once

// The arithmetic of Mamba's scan at one position, for one state of each feature:
//
//     h[t] = exp(−Δ[t]·A)·h[t−1] + Δ[t]·u[t]·B[t],    y[t] = D·u[t] + Σₙ h[t]·C[t].
//
// `step` is Δ, `drive` is Δ·u, and `rate` is −A.

#include "kernels/math/elementary.h"

namespace lockstep::kernels {

template <class V>
struct ScanState {
  V decay, h;

  static LOCKSTEP_INLINE ScanState after(V earlier, V step, V drive, V rate, float b) {
    const V decay = exp(step * rate);
    return {decay, mul_add(decay, earlier, drive * b)};
  }
};

/// The gradients of h, and of Δ through the decay.
template <class V>
struct ScanGradient {
  V h, step;
};

/// What goes from the last position of a line to its first.
template <class V>
struct ScanBackflow {
  V carried;  // the gradient of the earlier state
  V d_log_rate;

  LOCKSTEP_INLINE ScanGradient<V> pass(V dy, float c, V decay, V earlier, V step, V rate) {
    const V dh = mul_add(dy, c, carried);
    carried = dh * decay;
    const V d_step = carried * earlier * rate;
    d_log_rate = mul_add(d_step, step, d_log_rate);
    return {dh, d_step};
  }
};

/// Over the states in turn, for the gradients of u and Δ.
template <class V>
struct SumOverStates {
  V d_drive = 0.0F;
  V d_step = 0.0F;

  LOCKSTEP_INLINE void add(ScanGradient<V> gradient, float b) {
    d_drive = mul_add(gradient.h, b, d_drive);
    d_step = d_step + gradient.step;
  }
  LOCKSTEP_INLINE V d_u(V step, V dy, V skip) const { return mul_add(d_drive, step, dy * skip); }
  LOCKSTEP_INLINE V d_delta(V u) const { return mul_add(d_drive, u, d_step); }
};

/// Over each 16 features in turn, for the gradients of B and C.
template <class V>
struct SumOverFeatures {
  V d_b = 0.0F;
  V d_c = 0.0F;

  LOCKSTEP_INLINE void add(V dh, V drive, V h, V dy) {
    d_b = mul_add(dh, drive, d_b);
    d_c = mul_add(h, dy, d_c);
  }
};

}  // namespace lockstep::kernels
