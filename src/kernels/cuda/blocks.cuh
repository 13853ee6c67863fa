#pragma once

// A GPU's blocks of attention. See stages/blocks.h, and block_products.cuh for what a thread holds.

#include "kernels/cuda/copy_queue.cuh"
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

  // Shared memory holds the pairs that go by, and then two own blocks. Before or after those pairs,
  // it holds a plain block and what is gathered.
  static constexpr int kBlockBytes = kBlockRows * kHead * sizeof(Bf16);
  static constexpr int kNoteBytes = kBlockRows * sizeof(QueryNote);
  using Queue = CopyQueue<kBlocksThreads, 2, kBlockBytes + kNoteBytes, kBlockBytes>;
  static constexpr int kSharedBytes = Queue::kSharedBytes + 2 * kBlockBytes;
  // The padding spreads a plain block's rows over the banks.
  static constexpr int kPlainPitch = kHead * sizeof(Bf16) + 16;
  static constexpr int kPlainEnd = 128 + kBlockRows * kPlainPitch;
  static constexpr int kSnappingBytes = kPlainEnd + 2 * kBlockRows * sizeof(float);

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

  /// Two can be held at once.
  LOCKSTEP_INLINE const float* gather(const float (&lanes)[kOwn]) {
    auto* const all = reinterpret_cast<float*>(shared() + kPlainEnd) + gathered_++ * kBlockRows;
    unrolled<kOwn>([&](int r) { each_own(r, lanes[r], [&](int i, float x) { all[i] = x; }); });
    __syncthreads();
    return all;
  }

  /// Two can be held at once. They arrive by the time of `pass_by`.
  LOCKSTEP_INLINE AlongRows<kHead> own(const Bf16* snapped) {
    const uint32_t to = address(shared()) + Queue::kSharedBytes + owned_++ * kBlockBytes;
    start_bytes<kBlocksThreads>(to, snapped, kBlockBytes);
    end_batch();
    return {to};
  }

  template <class Pair, class F>
  LOCKSTEP_INLINE void pass_by(int count, Pair pair, F f) const {
    const auto copies = [&](int i) {
      const BlockPair from = pair(i);
      return TwoCopies{from.first, kBlockBytes + (from.notes != nullptr ? kNoteBytes : 0),
                       from.second, kBlockBytes};
    };
    const Queue queue(address(shared()), count, copies);
    wait_for_batches<0>();
    publish_copies();
    LOCKSTEP_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      char* const first = static_cast<char*>(__cvta_shared_to_generic(queue.await(i, copies)));
      f(i, BlockPair{reinterpret_cast<Bf16*>(first),
                     reinterpret_cast<Bf16*>(first + kBlockBytes + kNoteBytes),
                     reinterpret_cast<QueryNote*>(first + kBlockBytes)});
    }
    __syncthreads();
  }

  LOCKSTEP_INLINE void dot(AlongRows<kHead> own, const Bf16* other, Scores& scores) const {
    float sums[32];
    dot_rows<kHead>(own, {address(other)}, sums);
    each_held<WarpBlocks>(kOthers, [&](int c, int r) { scores.at[c][r] = sums[place(c, r)]; });
  }

  template <class Take>
  LOCKSTEP_INLINE void product(const Scores& scores, const Bf16* other, Take take) const {
    constexpr int kColumns = kHead < 64 ? kHead : 64;
    uint32_t left[16];
    each_held<WarpBlocks>(kOthers / 2, [&](int e, int r) { left[2 * e + r] = word(scores, e, r); });
    unrolled<kHead / kColumns>([&](int square) {
      float sums[32];
      multiply_square<kColumns>(left, DownColumns<kHead>{address(other) + square * 8 * kPieceBytes},
                                sums);
      each_held<WarpBlocks>(
          kColumns / 4, [&](int c, int r) { take(square * kOthers + c, r, sums[place(c, r)]); });
    });
  }

  LOCKSTEP_INLINE void store_snapped(const Sums& sums, Bf16* to) const {
    auto* const words = reinterpret_cast<uint32_t*>(to + thread() / 32 * 16 * kHead);
    each_held<WarpBlocks>(
        kHead / 8, [&](int e, int r) { words[word_of_piece<kHead>(r, e)] = word(sums, e, r); });
  }

  // A plain block goes through shared memory, so that whole lines are moved.
  LOCKSTEP_INLINE Sums load(const Block& from) const {
    each_of_warp(from, [&](const Bf16* numbers, char* staged) {
      start_copy<float4>(address(staged), reinterpret_cast<const float*>(numbers));
    });
    end_batch();
    wait_for_batches<0>();
    __syncwarp();
    Sums x;
    each_held<WarpBlocks>(kHead / 8, [&](int e, int r) {
      const uint32_t pair = staged_word(e, r);
      x.at[2 * e][r] = float_of(pair << 16);
      x.at[2 * e + 1][r] = float_of(pair & 0xFFFF0000U);
    });
    __syncwarp();
    return x;
  }

  LOCKSTEP_INLINE void store(const Sums& sums, const Block& to) const {
    each_held<WarpBlocks>(kHead / 8, [&](int e, int r) { staged_word(e, r) = word(sums, e, r); });
    __syncwarp();
    each_of_warp(to, [&](Bf16* numbers, const char* staged) {
      *reinterpret_cast<uint4*>(numbers) = *reinterpret_cast<const uint4*>(staged);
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
    extern __shared__ __align__(128) char blocks_memory[];
    return blocks_memory;
  }
  static LOCKSTEP_INLINE uint32_t address(const void* in_shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(in_shared));
  }
  template <class Held>
  static LOCKSTEP_INLINE uint32_t word(const Held& x, int eighth, int r) {
    return bf16_pair(x.at[2 * eighth][r], x.at[2 * eighth + 1][r]);
  }
  static LOCKSTEP_INLINE char* staged(int row, int eighth) {
    return shared() + 128 + row * kPlainPitch + eighth * 16;
  }
  static LOCKSTEP_INLINE uint32_t& staged_word(int eighth, int r) {
    return reinterpret_cast<uint32_t*>(staged(row_of(r), eighth))[thread() % 4];
  }

  /// f(8 numbers, their place in shared memory) for this thread's share of its warp's rows.
  template <class F>
  static LOCKSTEP_INLINE void each_of_warp(const Block& block, F f) {
    constexpr int kAcross = kHead / 8;
    unrolled<kHead / 16>([&](int i) {
      const int row = thread() / 32 * 16 + i * (32 / kAcross) + thread() % 32 / kAcross;
      const int eighth = thread() % kAcross;
      f(block.data + int64_t{row} * block.stride + eighth * 8, staged(row, eighth));
    });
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
