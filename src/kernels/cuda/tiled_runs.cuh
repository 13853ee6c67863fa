#pragma once

// The snapped product of a wide layer. Each four warps take 64 rows of the output, in squares. The
// left operand goes from memory to their registers, and the right one through shared memory. Both
// are fetched a run ahead.

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/block_products.cuh"
#include "kernels/cuda/run_share.cuh"
#include "kernels/gpu_kernels.h"

namespace lockstep::kernels::cuda {

/// A team that can only multiply in runs, and no more than kRows × kColumns at a time.
template <int kRows, int kColumns>
struct RunsTeam {
  static constexpr int kThreads = 2 * kRows;
  static constexpr int kSquares = kColumns / 64;
  static constexpr int kRunBytes = kSquares * kSquareBytes;
  /// Two runs of the right operand, which start on 1,024 bytes. A sum over chunks adds its total.
  static constexpr int kSharedBytes = 1024 + 2 * kRunBytes;
  static constexpr int kTotalBytes = kRows * kColumns * sizeof(float);

  Tile tile;
  float* local_memory;

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return {matrix.at(tile.first_row), matrix.stride};
  }

  LOCKSTEP_INLINE void multiply(const Product& p) const {
    const uint32_t squares = first_square();
    const bool aligned = in_quads(p.left);
    const float* rows[2];  // those past the edge repeat the last, and are not stored
    unrolled<2>([&](int r) { rows[r] = p.left.at(smaller(own_first() + r, p.rows - 1)); });
    RunShare<> ahead[2];
    const auto load_left = [&](int k) {
      unrolled<2>([&](int r) { ahead[r].load(rows[r] + k, p.depth - k, aligned); });
    };
    copy_weights(p.right.data, p.columns, squares);
    load_left(0);
    Sums sums;
    LOCKSTEP_NO_UNROLL
    for (int run = 0; run * kRunSteps < p.depth; ++run) {
      uint32_t left[16];
      snap_pair(ahead, [&](int e, int r, uint32_t word) { left[2 * e + r] = word; });
      wait_for_batches<0>();
      publish_copies();
      const bool is_last = (run + 1) * kRunSteps >= p.depth;
      if (!is_last) load_left((run + 1) * kRunSteps);
      __syncthreads();
      if (!is_last)
        copy_weights(p.right.at(run + 1), p.columns, squares + (run + 1) % 2 * kRunBytes);
      sums.add_run(left, squares + run % 2 * kRunBytes, p.columns);
    }
    sums.store(p);
  }

  LOCKSTEP_INLINE void multiply_transposed(const Product& p) const {
    static_assert(kRows == kColumns, "each warp snaps 16 columns of both operands");
    if (!kHasBf16) return;
    const uint32_t squares = first_square();
    RunShare<> left_ahead[2];
    RunShare<> right_ahead[2];
    int chunk_end = smaller(p.chunk, p.depth);
    load_pair(p.left, p.rows, chunk_end, left_ahead);
    load_pair(p.right, p.columns, chunk_end, right_ahead);
    Sums sums;
    LOCKSTEP_NO_UNROLL
    for (int k = 0, run = 0; k < p.depth; ++run) {
      const uint32_t right = squares + run % 2 * kRunBytes;
      k = smaller(k + kRunSteps, chunk_end);
      const bool ends_chunk = k == chunk_end;
      if (ends_chunk) chunk_end = smaller(k + p.chunk, p.depth);
      uint32_t left[16];
      snap_pair(left_ahead, [&](int e, int r, uint32_t word) { left[2 * e + r] = word; });
#ifdef EARLY
      if (k < p.depth) load_pair(p.left.from_row(k), p.rows, chunk_end - k, left_ahead);
#endif
      snap_pair(right_ahead, [&](int e, int r, uint32_t word) {
        const int column = thread() / 32 * 16 + thread() % 32 / 4 + 8 * r;
        *in_shared<uint32_t>(right + offset_in_square(column, e) + thread() % 4 * 4) = word;
      });
      publish_copies();
      if (k < p.depth) {
#ifndef EARLY
        load_pair(p.left.from_row(k), p.rows, chunk_end - k, left_ahead);
#endif
        load_pair(p.right.from_row(k), p.columns, chunk_end - k, right_ahead);
      }
      __syncthreads();
      sums.add_run(left, right, p.columns);
      if (!ends_chunk) continue;
      // The total of the chunks waits in shared memory, since registers could not hold it too.
      float4* const total = in_shared<float4>(squares + 2 * kRunBytes) + thread();
      unrolled<kColumns / 8>([&](int i) {
        float* const own = sums.at + 4 * i;
        const float4 old = k > p.chunk ? total[i * kThreads] : float4{};
        const float4 sum{old.x + own[0], old.y + own[1], old.z + own[2], old.w + own[3]};
        total[i * kThreads] = sum;
        unrolled<4>([&](int j) { own[j] = k < p.depth ? 0.0F : (&sum.x)[j]; });
      });
    }
    sums.store(p);
  }

 private:
  static LOCKSTEP_INLINE int thread() {
    return static_cast<int>(threadIdx.x % kThreads);
  }
  static LOCKSTEP_INLINE int own_first() {
    return thread() / 32 * 16 + own_pair();
  }

  template <class T>
  static LOCKSTEP_INLINE T* in_shared(uint32_t address) {
    return static_cast<T*>(__cvta_shared_to_generic(address));
  }
  LOCKSTEP_INLINE uint32_t first_square() const {
    return (shared_address(local_memory) + 1023) & ~1023U;
  }

  template <class Take>
  static LOCKSTEP_INLINE void snap_pair(const RunShare<> (&pair)[2], Take take) {
    unrolled<2>([&](int r) { pair[r].snap_to_words([&](int e, uint32_t x) { take(e, r, x); }); });
  }

  /// A run of this thread's two columns.
  static LOCKSTEP_INLINE void load_pair(Rows from, int columns, int steps, RunShare<> (&pair)[2]) {
    const Rows own = from.from_column(own_first());
    if (in_quads(from) && steps >= kRunSteps && own_first() + 1 < columns) {
      unrolled<16>([&](int i) {
        const float2 two = __ldca(reinterpret_cast<const float2*>(own.at(RunShare<>::step(i))));
        pair[0].at[i] = two.x;
        pair[1].at[i] = two.y;
      });
    } else {
      unrolled<2>([&](int r) {
        pair[r].gather(own_first() + r < columns ? steps : 0, [&](int k) { return own.at(k)[r]; });
      });
    }
  }

  /// A run of snapped weights, with each column as a row of a square.
  static LOCKSTEP_INLINE void copy_weights(const float* run, int columns, uint32_t to) {
    constexpr int kGroupsAtOnce = 4 * kThreads / kGroupWords;
    const int first = thread() / (kGroupWords / 4) * kSnappedGroup;
    to += offset_in_square(first + thread() % 16, thread() / 16 % 8);
    unrolled<kColumns / kSnappedGroup / kGroupsAtOnce>([&](int i) {
      const int column = i * kGroupsAtOnce * kSnappedGroup;
      if (first + column < columns) {
        start_copy<float4>(to + offset_in_square(column, 0),
                           run + column * kRunWords + 4 * thread());
      }
    });
    end_batch();
  }

  /// One thread's outputs. With the order of `own_pair`, `at[8j + i]` is of its row i / 2 % 2, and
  /// of four adjacent columns in the j-th sixteen.
  struct Sums {
    float at[32 * kSquares] = {};

    LOCKSTEP_INLINE void add_run(const uint32_t (&left)[16], uint32_t right, int columns) {
      unrolled<kSquares>([&](int square) {
        if (square > 0 && 64 * square >= columns) return;
        float run[32];
        multiply_squares<false>(left, right + square * kSquareBytes, run);
        unrolled<32>([&](int i) { at[32 * square + i] = at[32 * square + i] + run[i]; });
      });
    }

    LOCKSTEP_INLINE void store(const Product& p) const {
      const int first = thread() % 4 * 4;
      const auto visit = [&](auto is_whole) {
        unrolled<kColumns / 16>([&](int j) {
          const int count = is_whole ? 4 : p.columns - first - 16 * j;
          const float4 start =
              load_singly(p.start + first + 16 * j, p.start == nullptr ? 0 : count);
          unrolled<2>([&](int r) {
            const float* const own = at + 8 * j + 2 * r;
            const float4 quad{start.x + own[0], start.y + own[4], start.z + own[1],
                              start.w + own[5]};
            float* const to = p.out.at(own_first() + r) + first + 16 * j;
            if (own_first() + r >= p.rows) return;
            is_whole ? static_cast<void>(quad_at(to) = quad) : store_singly(to, count, quad);
          });
        });
      };
      in_quads(p.out) && p.columns == kColumns ? visit(std::true_type{}) : visit(std::false_type{});
    }
  };
};

}  // namespace lockstep::kernels::cuda
