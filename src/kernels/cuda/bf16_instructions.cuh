#pragma once

// The bf16 instructions of Ampere and later. Code for an older GPU has none of the kernels that
// use them; see `Tiling::has_bf16`.

#include "kernels/math/portable.h"

namespace lockstep::kernels::cuda {

/// Both rounded to the nearest, as they lie in memory.
LOCKSTEP_INLINE uint32_t bf16_pair(float first, float second) {
  uint32_t pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

/// Loads four squares of 8 × 8 from shared memory. Thread t names row t % 8 of square t / 8, and
/// gets columns 2(t % 4) and the next of row t / 4 of each; or if `kTurned`, of its transpose.
template <bool kTurned>
LOCKSTEP_INLINE void load_squares(const Bf16* row, uint32_t (&out)[4]) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (kTurned) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
  }
}

/// sums (16 × 8) += left (16 × 16) · right (16 × 8), by a warp. The squares of `left` go down and
/// then across, and those of `right` are turned. A thread's sums are its pair of each square.
LOCKSTEP_INLINE void multiply_squares(const uint32_t (&left)[4], uint32_t upper, uint32_t lower,
                                      float (&sums)[4]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(upper), "r"(lower));
}

}  // namespace lockstep::kernels::cuda
