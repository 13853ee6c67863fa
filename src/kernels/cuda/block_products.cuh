#pragma once

// Products of bf16 with 64 × 64 results, by four warps on the matrix units. Each warp has 16 rows
// of the result. Its thread t holds rows t / 4 and t / 4 + 8, at two adjacent columns of every
// eight: `sums[4j + 2r + e]` is row t / 4 + 8r, at column 8j + 2(t % 4) + e.
//
// In memory a snapped operand lies in *pieces* of 8 × 8, as (row / 8, column / 8, row % 8,
// column % 8). A piece is then one word from each thread of a warp, and meets no bank twice.

#include <utility>

#include "kernels/math/portable.h"

namespace lockstep::kernels::cuda {

inline constexpr int kPieceBytes = 8 * 8 * sizeof(Bf16);

/// Where this thread's word of piece (r, e) lies, among a warp's 16 rows of `kWidth` numbers.
template <int kWidth = 64>
LOCKSTEP_INLINE int word_of_piece(int r, int e) {
  return (r * kWidth / 8 + e) * 32 + static_cast<int>(threadIdx.x % 32);
}

/// Pieces in shared memory, as an operand whose sum goes `kStepBytes` on with each eight steps.
/// `kOtherBytes` is likewise for the result's rows or columns.
template <int kStepBytes, int kOtherBytes>
struct Pieces {
  static constexpr bool kTurned = kStepBytes > kPieceBytes;  // the sum runs down a piece

  uint32_t address;

  LOCKSTEP_INLINE uint32_t at(int eighth_of_steps, int eighth_of_other) const {
    return address + eighth_of_steps * kStepBytes + eighth_of_other * kOtherBytes;
  }
  /// For Hopper, of the k-th sixteen steps. It counts in 16 bytes.
  LOCKSTEP_INLINE uint64_t describe(int k) const {
    return uint64_t{kOtherBytes / 16} << 32 |
           ((kStepBytes / 16 << 16) + (address >> 4) + k * kStepBytes / 8);
  }
};

/// Of a matrix that is `kWidth` wide, whose sums run along its rows or down its columns.
template <int kWidth>
using AlongRows = Pieces<kPieceBytes, kWidth / 8 * kPieceBytes>;
template <int kWidth>
using DownColumns = Pieces<kWidth / 8 * kPieceBytes, kPieceBytes>;

/// By one warp: 16 × 8 `sums` += 16 × 16 `left` · 16 × 8 `right`.
LOCKSTEP_INLINE void add_sixteen_steps(const uint32_t* left, const uint32_t* right, float* sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define LOCKSTEP_WGMMA                                                                       \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10," \
  "%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},"
#define LOCKSTEP_FOUR(how, x, i) how(x[i]), how(x[i + 1]), how(x[i + 2]), how(x[i + 3])
#define LOCKSTEP_SIXTEEN(how, x, i)                                                     \
  LOCKSTEP_FOUR(how, x, i), LOCKSTEP_FOUR(how, x, i + 4), LOCKSTEP_FOUR(how, x, i + 8), \
      LOCKSTEP_FOUR(how, x, i + 12)
#define LOCKSTEP_AWAIT "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"

/// The dot product of each of 64 rows with each of 64 others.
template <int kWidth>
LOCKSTEP_INLINE void dot_rows(AlongRows<kWidth> left, AlongRows<kWidth> right, float (&sums)[32]) {
  asm volatile("wgmma.fence.sync.aligned;" LOCKSTEP_WGMMA "%32, %33, 0, 1, 1, 0, 0;"
               : LOCKSTEP_SIXTEEN("=f", sums, 0), LOCKSTEP_SIXTEEN("=f", sums, 16)
               : "l"(left.describe(0)), "l"(right.describe(0))
               : "memory");
  [[maybe_unused]] const auto add = [&](int k) {
    asm volatile(LOCKSTEP_WGMMA "%32, %33, 1, 1, 1, 0, 0;"
                 : LOCKSTEP_SIXTEEN("+f", sums, 0), LOCKSTEP_SIXTEEN("+f", sums, 16)
                 : "l"(left.describe(k)), "l"(right.describe(k)));
  };
  // nvcc would keep a loop, and wait for the matrix units within it.
  [&]<int... k>(std::integer_sequence<int, k...>) {
    (add(k + 1), ...);
  }
  (std::make_integer_sequence<int, kWidth / 16 - 1>{});
  asm volatile(LOCKSTEP_AWAIT
               : LOCKSTEP_SIXTEEN("+f", sums, 0), LOCKSTEP_SIXTEEN("+f", sums, 16)::"memory");
}

/// left·right over 64 steps, where `left[i]` is the pair that `sums[2i]` and `sums[2i + 1]` would
/// be. Columns from `kColumns` on are undefined, though 64 may be read.
template <int kColumns = 64, class Right>
LOCKSTEP_INLINE void multiply_square(const uint32_t (&left)[16], Right right, float (&sums)[32]) {
  asm volatile("wgmma.fence.sync.aligned;"                             //
               LOCKSTEP_WGMMA "{%32,%33,%34,%35}, %48, 0, 1, 1, %52;"  //
               LOCKSTEP_WGMMA "{%36,%37,%38,%39}, %49, 1, 1, 1, %52;"  //
               LOCKSTEP_WGMMA "{%40,%41,%42,%43}, %50, 1, 1, 1, %52;"  //
               LOCKSTEP_WGMMA "{%44,%45,%46,%47}, %51, 1, 1, 1, %52;" LOCKSTEP_AWAIT
               : LOCKSTEP_SIXTEEN("=&f", sums, 0), LOCKSTEP_SIXTEEN("=&f", sums, 16)
               : LOCKSTEP_SIXTEEN("r", left, 0), "l"(right.describe(0)), "l"(right.describe(1)),
                 "l"(right.describe(2)), "l"(right.describe(3)), "n"(int{Right::kTurned})
               : "memory");
}

/// Before the barrier after which the matrix units or the copy engine read what this thread wrote.
LOCKSTEP_INLINE void publish_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

#else

/// This thread's words of the four pieces of the k-th sixteen steps, from `eighth` of the other
/// side on: two of each eighth.
template <class Operand>
LOCKSTEP_INLINE void load_pieces(Operand from, int k, int eighth, uint32_t (&out)[4]) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  const uint32_t row = from.at(2 * k + lane / 8 % 2, eighth + lane / 16) + lane % 8 * 16;
  if constexpr (Operand::kTurned) {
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

/// sums += left·right over the k-th sixteen steps, by each warp alone.
template <int kColumns, class Right>
LOCKSTEP_INLINE void add_by_warp(const uint32_t* left, Right right, int k, float (&sums)[32]) {
  unrolled<kColumns / 16>([&](int j) {
    uint32_t words[4];
    load_pieces(right, k, 2 * j, words);
    unrolled<2>([&](int i) { add_sixteen_steps(left, words + 2 * i, sums + 8 * j + 4 * i); });
  });
}

template <int kWidth>
LOCKSTEP_INLINE void dot_rows(AlongRows<kWidth> left, AlongRows<kWidth> right, float (&sums)[32]) {
  unrolled<32>([&](int i) { sums[i] = 0.0F; });
  unrolled<kWidth / 16>([&](int k) {
    uint32_t words[4];
    load_pieces(left, k, static_cast<int>(threadIdx.x / 32 * 2), words);
    const uint32_t in_order[] = {words[0], words[2], words[1], words[3]};
    add_by_warp<64>(in_order, right, k, sums);
  });
}

template <int kColumns = 64, class Right>
LOCKSTEP_INLINE void multiply_square(const uint32_t (&left)[16], Right right, float (&sums)[32]) {
  unrolled<32>([&](int i) { sums[i] = 0.0F; });
  unrolled<4>([&](int k) { add_by_warp<kColumns>(left + 4 * k, right, k, sums); });
}

LOCKSTEP_INLINE void publish_copies() {}

#endif

}  // namespace lockstep::kernels::cuda
