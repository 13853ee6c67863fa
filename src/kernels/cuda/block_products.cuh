#pragma once

// Products of 64 × 64 squares of bf16, by four warps on the matrix units. Each warp has 16 rows of
// the result. Its thread t holds rows t / 4 and t / 4 + 8, at two adjacent columns of every eight:
// `sums[4j + 2r + e]` is row t / 4 + 8r, at column 8j + 2(t % 4) + e.

#include "kernels/math/portable.h"

namespace lockstep::kernels::cuda {

inline constexpr int kSquareBytes = 64 * 64 * sizeof(Bf16);

/// Where 8 numbers of a square lie in shared memory, so that no two rows of 8 meet in a bank. This
/// is Hopper's own layout, if the square starts on 1,024 bytes.
LOCKSTEP_INLINE uint32_t offset_in_square(int row, int eighth) {
  return row * 128 + (eighth ^ row % 8) * 16;
}

/// How the right operand of a product lies in shared memory.
enum class Square {
  kByColumns,  // by `offset_in_square`, with a row for each of its columns
  kBySteps,    // the same, with a row for each step
  kOfRuns,     // in pieces of 8 columns by 8 steps: (column / 8, step / 8, column % 8, step % 8)
};

/// By one warp: 16 × 8 `sums` += 16 × 16 `left` · 16 × 8 `right`.
LOCKSTEP_INLINE void add_sixteen_steps(const uint32_t* left, const uint32_t* right, float* sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

LOCKSTEP_INLINE uint64_t describe_square(uint32_t address) {
  // Groups of 8 rows are 1,024 bytes apart, and rows are swizzled in 128 bytes.
  return uint64_t{0x40000040} << 32 | (0x400000 + (address >> 4));
}

#define LOCKSTEP_WGMMA                                                                       \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10," \
  "%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},"
#define LOCKSTEP_FOUR(how, x, i) how(x[i]), how(x[i + 1]), how(x[i + 2]), how(x[i + 3])
#define LOCKSTEP_SIXTEEN(how, x, i)                                                     \
  LOCKSTEP_FOUR(how, x, i), LOCKSTEP_FOUR(how, x, i + 4), LOCKSTEP_FOUR(how, x, i + 8), \
      LOCKSTEP_FOUR(how, x, i + 12)
#define LOCKSTEP_AWAIT "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"

/// left·rightᵀ over `kSteps`, of which each square has 64, from shared memory.
template <int kSteps>
LOCKSTEP_INLINE void dot_squares(uint32_t left, uint32_t right, float (&sums)[32]) {
  const uint64_t a = describe_square(left);
  const uint64_t b = describe_square(right);
  // 16 steps on are 32 bytes, which a descriptor counts as 2, and the next square is 512.
  asm volatile("wgmma.fence.sync.aligned;" LOCKSTEP_WGMMA "%32, %33, 0, 1, 1, 0, 0;"
               : LOCKSTEP_SIXTEEN("=f", sums, 0), LOCKSTEP_SIXTEEN("=f", sums, 16)
               : "l"(a), "l"(b)
               : "memory");
  LOCKSTEP_UNROLL
  for (int k = 1; k < kSteps / 16; ++k) {
    asm volatile(LOCKSTEP_WGMMA "%32, %33, 1, 1, 1, 0, 0;"
                 : LOCKSTEP_SIXTEEN("+f", sums, 0), LOCKSTEP_SIXTEEN("+f", sums, 16)
                 : "l"(a + (k / 4 * 512 + k % 4 * 2)), "l"(b + (k / 4 * 512 + k % 4 * 2)));
  }
  asm volatile(LOCKSTEP_AWAIT
               : LOCKSTEP_SIXTEEN("+f", sums, 0), LOCKSTEP_SIXTEEN("+f", sums, 16)::"memory");
}

/// left·right, where `left[i]` is the pair that `sums[2i]` and `sums[2i + 1]` would be.
template <Square kRight>
LOCKSTEP_INLINE void multiply_squares(const uint32_t (&left)[16], uint32_t right,
                                      float (&sums)[32]) {
  static_assert(kRight != Square::kByColumns);
  constexpr bool kTurned = kRight == Square::kBySteps;
  // Pieces of runs are 128 bytes apart along the steps, and 1,024 along the columns.
  const uint64_t b =
      kTurned ? describe_square(right) : uint64_t{0x40} << 32 | (0x80000 + (right >> 4));
  constexpr int kOn = kTurned ? 128 : 16;   // 16 steps, in units of 16 bytes
  asm volatile("wgmma.fence.sync.aligned;"  //
               LOCKSTEP_WGMMA "{%32,%33,%34,%35}, %48, 0, 1, 1, %52;"  //
               LOCKSTEP_WGMMA "{%36,%37,%38,%39}, %49, 1, 1, 1, %52;"  //
               LOCKSTEP_WGMMA "{%40,%41,%42,%43}, %50, 1, 1, 1, %52;"  //
               LOCKSTEP_WGMMA "{%44,%45,%46,%47}, %51, 1, 1, 1, %52;" LOCKSTEP_AWAIT
               : LOCKSTEP_SIXTEEN("=&f", sums, 0), LOCKSTEP_SIXTEEN("=&f", sums, 16)
               : LOCKSTEP_SIXTEEN("r", left, 0), "l"(b), "l"(b + kOn), "l"(b + 2 * kOn),
                 "l"(b + 3 * kOn), "n"(int{kTurned})
               : "memory");
}

/// Before the barrier after which the matrix units read what this thread has copied.
LOCKSTEP_INLINE void publish_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

#else

/// Four pieces of 8 × 8. Thread t names row t % 8 of piece t / 8, and gets columns 2(t % 4) and
/// the next of row t / 4 of each; or if `kTurned`, of its transpose.
template <bool kTurned>
LOCKSTEP_INLINE void load_pieces(uint32_t row, uint32_t* out) {
  if constexpr (kTurned) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(row)
                 : "memory");
  }
}

/// sums += left·right, by each warp alone.
template <Square kRight, int kSteps = 64>
LOCKSTEP_INLINE void add_by_warp(const uint32_t (&left)[16], uint32_t right, float (&sums)[32]) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  unrolled<(kSteps > 32 ? 16 : 8)>([&](int i) {
    const int column = i % 8;  // in eights
    const int half = i / 8;    // of the steps
    uint32_t pieces[4];
    const int row = 8 * column + lane % 8;
    const int eighth = 4 * half + lane / 8;
    load_pieces<kRight == Square::kBySteps>(
        right + (kRight == Square::kBySteps     ? offset_in_square(32 * half + lane, column)
                 : kRight == Square::kByColumns ? offset_in_square(row, eighth)
                                                : (8 * column + eighth) * 128 + lane % 8 * 16),
        pieces);
    unrolled<(kSteps > 16 ? 2 : 1)>([&](int k) {
      add_sixteen_steps(left + 8 * half + 4 * k, pieces + 2 * k, sums + 4 * column);
    });
  });
}

template <int kSteps>
LOCKSTEP_INLINE void dot_squares(uint32_t left, uint32_t right, float (&sums)[32]) {
  const auto thread = static_cast<int>(threadIdx.x);
  unrolled<32>([&](int i) { sums[i] = 0.0F; });
  unrolled<(kSteps + 63) / 64>([&](int square) {
    uint32_t pairs[16];
    unrolled<4>([&](int k) {
      const uint32_t row =
          offset_in_square(thread / 32 * 16 + thread % 16, 2 * k + thread / 16 % 2);
      load_pieces<false>(left + square * kSquareBytes + row, pairs + 4 * k);
    });
    add_by_warp<Square::kByColumns, kSteps>(pairs, right + square * kSquareBytes, sums);
  });
}

template <Square kRight>
LOCKSTEP_INLINE void multiply_squares(const uint32_t (&left)[16], uint32_t right,
                                      float (&sums)[32]) {
  unrolled<32>([&](int i) { sums[i] = 0.0F; });
  add_by_warp<kRight>(left, right, sums);
}

LOCKSTEP_INLINE void publish_copies() {}

#endif

}  // namespace lockstep::kernels::cuda
