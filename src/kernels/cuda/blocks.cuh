#pragma once

// A GPU's blocks of attention, on the matrix units. See stages/causal_attention.h. Each of four
// warps has 16 own rows. Thread t holds rows t / 4 and t / 4 + 8 of those, and two adjacent columns
// of every eight.

#include "kernels/cuda/bf16_instructions.cuh"
#include "kernels/stages/causal_attention.h"

namespace lockstep::kernels::cuda {

inline constexpr int kBlocksThreads = 128;

template <int kHead>
class WarpBlocks {
 public:
  using Lane = float;
  static constexpr int kOwn = 2;
  static constexpr int kOthers = kBlockRows / 4;
  /// Of a block in shared memory. The padding gives each row of a square other banks.
  static constexpr int kStride = kHead + 8;
  static constexpr int kSharedBytes = 2 * kBlockRows * kStride * sizeof(Bf16);

  struct Scores {
    float at[kOthers][kOwn];
  };
  struct Sums {
    float at[kHead / 4][kOwn];
  };
  template <int kDepth>
  struct LeftOperand {
    uint32_t squares[kDepth / 16][4];
  };

  template <class Team>
  LOCKSTEP_INLINE WarpBlocks(const Team& team, int /*head_width*/)
      : shared_(as_bf16(team.local_memory)) {}

  LOCKSTEP_INLINE int features() const { return kHead / 4; }
  LOCKSTEP_INLINE int other(int c) const { return c / 2 * 8 + thread() % 4 * 2 + c % 2; }

  LOCKSTEP_INLINE float largest(float x) const {
    LOCKSTEP_UNROLL
    for (int gap = 1; gap < 4; gap *= 2) {
      const float theirs = __shfl_xor_sync(~0U, x, gap);
      x = where_less(x, theirs, theirs, x);
    }
    return x;
  }

  template <class Add>
  LOCKSTEP_INLINE float sum(Add add) const {
    float x = 0.0F;
    LOCKSTEP_UNROLL
    for (int c = 0; c < kOthers; ++c) x = add(c, x);
    x = x + __shfl_xor_sync(~0U, x, 1);
    return x + __shfl_xor_sync(~0U, x, 2);
  }

  template <class F>
  LOCKSTEP_INLINE float of_own(int r, F f) const {
    return f(own_row(r));
  }

  template <class F>
  LOCKSTEP_INLINE void each_own(int r, float lane, F f) const {
    if (thread() % 4 == 0) f(own_row(r), lane);
  }

  LOCKSTEP_INLINE LeftOperand<kHead> own(const BlockOfHead& block) const {
    LeftOperand<kHead> left;
    each_held<WarpBlocks>(kHead / 8, [&](int square, int r) {
      const Bf16* const pair = block.data + int64_t{own_row(r)} * block.stride + other(2 * square);
      left.squares[square / 2][square % 2 * 2 + r] =
          own_row(r) < block.rows ? *reinterpret_cast<const uint32_t*>(pair) : 0;
    });
    return left;
  }

  /// Moves both to shared memory, in place of those before them.
  LOCKSTEP_INLINE void bring(BlockOfHead& first, BlockOfHead& second) const {
    __syncthreads();
    copy(first, shared_);
    copy(second, shared_ + kBlockRows * kStride);
    __syncthreads();
  }

  LOCKSTEP_INLINE void dot(const LeftOperand<kHead>& left, const BlockOfHead& right,
                           Scores& scores) const {
    multiply<false, kBlockRows>(left, right, [&](int c, int r, float x) { scores.at[c][r] = x; });
  }

  LOCKSTEP_INLINE void add_product(const Scores& scores, const BlockOfHead& right,
                                   Sums& sums) const {
    LeftOperand<kBlockRows> left;
    each_held<WarpBlocks>(kBlockRows / 8, [&](int square, int r) {
      left.squares[square / 2][square % 2 * 2 + r] =
          bf16_pair(scores.at[2 * square][r], scores.at[2 * square + 1][r]);
    });
    multiply<true, kHead>(left, right,
                          [&](int d, int r, float x) { sums.at[d][r] = sums.at[d][r] + x; });
  }

  LOCKSTEP_INLINE void store(const Sums& sums, Rows to, int count) const {
    each_held<WarpBlocks>(kHead / 8, [&](int square, int r) {
      if (own_row(r) >= count) return;
      *reinterpret_cast<float2*>(to.at(own_row(r)) + other(2 * square)) = {
          sums.at[2 * square][r], sums.at[2 * square + 1][r]};
    });
  }

 private:
  static LOCKSTEP_INLINE int thread() { return static_cast<int>(threadIdx.x); }
  static LOCKSTEP_INLINE int own_row(int r) {
    return thread() / 32 * 16 + thread() % 32 / 4 + 8 * r;
  }

  static LOCKSTEP_INLINE void copy(BlockOfHead& block, Bf16* to) {
    constexpr int kThreadsInRow = kHead / 8;
    const int column = thread() % kThreadsInRow * 8;
    LOCKSTEP_UNROLL
    for (int first = 0; first < kBlockRows; first += kBlocksThreads / kThreadsInRow) {
      const int row = first + thread() / kThreadsInRow;
      const Bf16* const from = block.data + int64_t{row} * block.stride + column;
      *reinterpret_cast<uint4*>(to + row * kStride + column) =
          row < block.rows ? *reinterpret_cast<const uint4*>(from) : uint4{};
    }
    block = {to, kStride, kBlockRows};
  }

  /// take(c, r, x) for each of this thread's outputs. The sum runs along the rows of `right`, or
  /// if `kDown`, down its columns.
  template <bool kDown, int kColumns, int kDepth, class Take>
  static LOCKSTEP_INLINE void multiply(const LeftOperand<kDepth>& left, const BlockOfHead& right,
                                       Take take) {
    LOCKSTEP_UNROLL
    for (int column = 0; column < kColumns; column += 8) {
      float sums[4] = {};
      LOCKSTEP_UNROLL
      for (int k = 0; k < kDepth; k += 32) {
        const int lane = thread() % 32;
        uint32_t squares[4];
        load_squares<kDown>(right.data + (kDown ? (k + lane) * kStride + column
                                                : (column + lane % 8) * kStride + k + lane / 8 * 8),
                            squares);
        multiply_squares(left.squares[k / 16], squares[0], squares[1], sums);
        multiply_squares(left.squares[k / 16 + 1], squares[2], squares[3], sums);
      }
      LOCKSTEP_UNROLL
      for (int i = 0; i < 4; ++i) take(column / 4 + i % 2, i / 2, sums[i]);
    }
  }

  Bf16* shared_;
};

/// It runs only `BlockStages`.
template <int kHead>
struct BlocksTeam {
  using Blocks = WarpBlocks<kHead>;
  static constexpr int kThreads = kBlocksThreads;

  Tile tile;
  float* local_memory;

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return {matrix.at(tile.first_row), matrix.stride};
  }
};

}  // namespace lockstep::kernels::cuda
