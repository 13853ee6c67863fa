#pragma once

// Operands of a product that snaps them run by run. See `Product::snaps`.
//
// Four neighbouring threads hold one run of a row or a column, so that it is snapped in the
// registers from which the matrix units take it. A run's sum is exact, so its steps may come in any
// order that both operands share.

#include "kernels/cuda/lanes.cuh"
#include "kernels/math/snap.h"
#include "kernels/panels.h"

namespace lockstep::kernels::cuda {

/// A thread's quarter of the first `kSteps` of a run: four of each sixteen. Absent steps are 0.
template <int kSteps = kRunSteps>
struct RunShare {
  static constexpr int kWords = kSteps / 8;

  float at[kSteps / 4];

  static LOCKSTEP_INLINE int step(int i) {
    return i / 4 * 16 + static_cast<int>(threadIdx.x % 4) * 4 + i % 4;
  }

  /// at[i] = number(step(i)).
  template <class Number>
  LOCKSTEP_INLINE void gather(int steps, Number number) {
    unrolled<kSteps / 4>([&](int i) { at[i] = step(i) < steps ? number(step(i)) : 0.0F; });
  }

  LOCKSTEP_INLINE void load_quads(const float* row) {
    unrolled<kSteps / 16>([&](int j) {
      const float4 quad = quad_at(row + step(4 * j));
      unrolled<4>([&](int i) { at[4 * j + i] = (&quad.x)[i]; });
    });
  }

  /// take(e, the e-th pair of bf16). All threads of the warp must come here.
  template <class Take>
  LOCKSTEP_INLINE void snap_to_words(Take take) const {
    float peaks[4] = {};  // four short chains, not one long one
    unrolled<kSteps / 4>([&](int i) {
      peaks[i % 4] = i < 4 ? fabsf(at[i]) : greater_of(peaks[i % 4], fabsf(at[i]));
    });
    float peak = greater_of(greater_of(peaks[0], peaks[1]), greater_of(peaks[2], peaks[3]));
    peak = greater_of(peak, __shfl_xor_sync(~0U, peak, 1));
    const float shift = shift_by_peak(greater_of(peak, __shfl_xor_sync(~0U, peak, 2)));
    unrolled<kWords>(
        [&](int e) { take(e, bf16_pair(snap(at[2 * e], shift), snap(at[2 * e + 1], shift))); });
  }
};

/// A warp takes 16 rows or columns of an operand. This thread has this one and the next, which
/// the matrix units see as numbers t / 4 and t / 4 + 8.
LOCKSTEP_INLINE int own_pair() {
  return static_cast<int>(threadIdx.x % 32 / 4 * 2);
}

}  // namespace lockstep::kernels::cuda
