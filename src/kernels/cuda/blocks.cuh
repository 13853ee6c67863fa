#pragma once

// A GPU's blocks of attention. See stages/blocks.h, and block_products.cuh for what a thread holds.

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/block_products.cuh"
#include "kernels/cuda/lanes.cuh"
#include "kernels/stages/blocks.h"

namespace lockstep::kernels::cuda {

inline constexpr int kBlocksThreads = 128;

template <int kHead>
class WarpBlocks {
 public:
  using Lane = float;
  static constexpr int kOwn = 2;
  static constexpr int kOthers = kBlockRows / 4;

  // Shared memory holds two sets of notes, two own blocks, and two pairs that go by. A narrow head
  // leaves columns of its square unwritten, whose products are dropped.
  static constexpr int kSquares = (kHead + 63) / 64;
  static constexpr int kBlockBytes = kSquares * kSquareBytes;
  static constexpr int kNoteBytes = kBlockRows * sizeof(QueryNote);
  static constexpr int kOwnEnd = 2 * kNoteBytes + 2 * kBlockBytes;
  static constexpr int kSharedBytes = kOwnEnd + 4 * kBlockBytes;

  struct Scores {
    float at[kOthers][kOwn];
  };
  struct Sums {
    float at[kHead / 4][kOwn];
  };

  template <class Team>
  LOCKSTEP_INLINE WarpBlocks(const Team& /*team*/, int /*head_width*/) {}

  LOCKSTEP_INLINE int features() const { return kHead / 4; }
  LOCKSTEP_INLINE int other(int c) const { return c / 2 * 8 + thread() % 4 * 2 + c % 2; }

  LOCKSTEP_INLINE float largest(float x) const {
    x = greater_of(x, __shfl_xor_sync(~0U, x, 1));
    return greater_of(x, __shfl_xor_sync(~0U, x, 2));
  }

  template <class Add>
  LOCKSTEP_INLINE float sum(int count, Add add) const {
    float x = 0.0F;
    LOCKSTEP_UNROLL
    for (int c = 0; c < count; ++c) x = add(c, x);
    x = x + __shfl_xor_sync(~0U, x, 1);
    return x + __shfl_xor_sync(~0U, x, 2);
  }

  template <class F>
  LOCKSTEP_INLINE float of_own(int r, F f) const {
    return f(row_of(r));
  }
  LOCKSTEP_INLINE float own_row(int r) const { return static_cast<float>(row_of(r)); }
  LOCKSTEP_INLINE float load(int r, const float* numbers) const { return numbers[row_of(r)]; }

  template <class F>
  LOCKSTEP_INLINE void each_own(int r, float lane, F f) const {
    if (thread() % 4 == 0) f(row_of(r), lane);
  }
  template <class F>
  LOCKSTEP_INLINE void each_number(int r, float lane, F f) const {
    f(row_of(r), lane);
  }

  /// Two can be held at once, in the place of the notes.
  LOCKSTEP_INLINE const float* gather(const float (&lanes)[kOwn]) {
    auto* const all = reinterpret_cast<float*>(shared() + gathered_++ * kNoteBytes);
    unrolled<kOwn>([&](int r) { each_own(r, lanes[r], [&](int i, float x) { all[i] = x; }); });
    __syncthreads();
    return all;
  }

  /// Each warp starts to copy its own rows. Two can be held at once, until a `store`.
  LOCKSTEP_INLINE char* own(const Block& block) {
    char* const to = shared() + 2 * kNoteBytes + owned_++ % 2 * kBlockBytes;
    each_of_warp(block, [&](const Bf16* from, uint32_t offset) {
      __pipeline_memcpy_async(to + offset, from, 16);
    });
    __pipeline_commit();
    return to;
  }

  LOCKSTEP_INLINE Sums held(const char* own) const {
    __pipeline_wait_prior(0);
    __syncwarp();
    Sums x;
    each_held<WarpBlocks>(kHead / 8, [&](int eighth, int r) {
      const uint32_t pair = *reinterpret_cast<const uint32_t*>(own + offset_of_pair(eighth, r));
      x.at[2 * eighth][r] = float_of(pair << 16);
      x.at[2 * eighth + 1][r] = float_of(pair & 0xFFFF0000U);
    });
    __syncwarp();
    return x;
  }

  /// The next pair is on its way to shared memory while f works.
  template <class Pair, class F>
  LOCKSTEP_INLINE void pass_by(int count, Pair pair, F f) const {
    const auto near = [](int i) {
      char* const first = shared() + kOwnEnd + i % 2 * (2 * kBlockBytes);
      return BlockPair{reinterpret_cast<Bf16*>(first), reinterpret_cast<Bf16*>(first + kBlockBytes),
                       reinterpret_cast<QueryNote*>(shared() + i % 2 * kNoteBytes)};
    };
    start_copy(pair(0), near(0));
    LOCKSTEP_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      __pipeline_wait_prior(0);
      publish_copies();
      __syncthreads();
      if (i + 1 < count) start_copy(pair(i + 1), near(i + 1));
      f(i, near(i));
    }
    __syncthreads();
  }

  LOCKSTEP_INLINE void dot(const char* own, const Bf16* other, Scores& scores) const {
    float sums[32];
    dot_squares<kHead>(address(own), address(other), sums);
    each_held<WarpBlocks>(kOthers, [&](int c, int r) { scores.at[c][r] = sums[place(c, r)]; });
  }

  template <class Take>
  LOCKSTEP_INLINE void product(const Scores& scores, const Bf16* other, Take take) const {
    uint32_t left[16];
    each_held<WarpBlocks>(kOthers / 2, [&](int eighth, int r) {
      left[2 * eighth + r] = bf16_pair(scores.at[2 * eighth][r], scores.at[2 * eighth + 1][r]);
    });
    unrolled<kSquares>([&](int square) {
      float sums[32];
      multiply_squares<Square::kBySteps>(left, address(other) + square * kSquareBytes, sums);
      each_held<WarpBlocks>(kHead / 4 / kSquares, [&](int c, int r) {
        take(square * kOthers + c, r, sums[place(c, r)]);
      });
    });
  }

  /// Through shared memory, so that whole lines are written.
  LOCKSTEP_INLINE void store(const Sums& sums, const Block& to) const {
    char* const staged = shared() + 2 * kNoteBytes;
    each_held<WarpBlocks>(kHead / 8, [&](int eighth, int r) {
      *reinterpret_cast<uint32_t*>(staged + offset_of_pair(eighth, r)) =
          bf16_pair(sums.at[2 * eighth][r], sums.at[2 * eighth + 1][r]);
    });
    __syncwarp();
    each_of_warp(to, [&](Bf16* out, uint32_t offset) {
      *reinterpret_cast<uint4*>(out) = *reinterpret_cast<const uint4*>(staged + offset);
    });
    __syncwarp();
  }

 private:
  static LOCKSTEP_INLINE int thread() { return static_cast<int>(threadIdx.x % kBlocksThreads); }
  static LOCKSTEP_INLINE int row_of(int r) {
    return thread() / 32 * 16 + thread() % 32 / 4 + 8 * r;
  }
  static constexpr int place(int c, int r) { return c / 2 * 4 + 2 * r + c % 2; }

  static LOCKSTEP_INLINE char* shared() {
    extern __shared__ __align__(1024) char blocks_memory[];
    return blocks_memory;
  }
  static LOCKSTEP_INLINE uint32_t address(const void* in_shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(in_shared));
  }
  static LOCKSTEP_INLINE uint32_t offset_of(int row, int eighth) {
    return eighth / 8 * kSquareBytes + offset_in_square(row, eighth % 8);
  }
  static LOCKSTEP_INLINE uint32_t offset_of_pair(int eighth, int r) {
    return offset_of(row_of(r), eighth) + thread() % 4 * 4;
  }

  static LOCKSTEP_INLINE bool has_eighth() { return kHead >= 64 || thread() % 8 < kHead / 8; }

  /// f(8 numbers, their offset in shared memory) for this thread's share of its warp's rows.
  template <class F>
  static LOCKSTEP_INLINE void each_of_warp(const Block& block, F f) {
    unrolled<4 * kSquares>([&](int i) {
      const int row = thread() / 32 * 16 + i % 4 * 4 + thread() % 32 / 8;
      const int eighth = i / 4 * 8 + thread() % 8;
      if (has_eighth())
        f(block.data + int64_t{row} * block.stride + eighth * 8, offset_of(row, eighth));
    });
  }

  static LOCKSTEP_INLINE void start_copy(const BlockPair& from, const BlockPair& to) {
    const auto copy = [](const void* source, int from_byte, const void* target, int to_byte) {
      __pipeline_memcpy_async(static_cast<char*>(const_cast<void*>(target)) + to_byte,
                              static_cast<const char*>(source) + from_byte, 16);
    };
    // Each round takes 16 rows of a square, so that both offsets grow by a constant.
    const int own_from = (thread() / 8 * kHead + thread() % 8 * 8) * sizeof(Bf16);
    const int own_to = offset_in_square(thread() / 8, thread() % 8);
    unrolled<4 * kSquares>([&](int i) {
      const int from_byte = own_from + (i % 4 * 16 * kHead + i / 4 * 64) * sizeof(Bf16);
      if (!has_eighth()) return;
      copy(from.first, from_byte, to.first, own_to + i * (kSquareBytes / 4));
      copy(from.second, from_byte, to.second, own_to + i * (kSquareBytes / 4));
    });
    if (from.notes != nullptr && thread() < kNoteBytes / 16)
      copy(from.notes, thread() * 16, to.notes, thread() * 16);
    __pipeline_commit();
  }

  int owned_ = 0;
  int gathered_ = 0;
};

/// It runs only `BlockStages`.
template <int kHead>
struct BlocksTeam {
  using Blocks = WarpBlocks<kHead>;
  static constexpr int kThreads = kBlocksThreads;

  Tile tile;
  float* local_memory;
};

}  // namespace lockstep::kernels::cuda
