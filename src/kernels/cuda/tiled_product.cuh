#pragma once

// The product of a wide layer: one block computes one tile of the output, from slabs of a few steps
// of k in shared memory. Each thread keeps its sums in registers, and k ascends in every one.

#include <type_traits>

#include "kernels/cuda/block_copy.cuh"
#include "kernels/gpu_kernels.h"

namespace lockstep::kernels::cuda {

/// Like `BlockCopy`, but turns (rows, steps) into (steps, rows) on its way through registers.
template <int kThreads, int kRows, int kSteps, int kPitch>
class TransposingCopy {
 public:
  LOCKSTEP_INLINE TransposingCopy(float* to, Rows from)
      : own_to_(to + step() * kPitch + row()),
        own_from_{from.at(row()) + step(), from.stride},
        in_quads_(in_quads(from)) {}

  LOCKSTEP_INLINE void start(int rows, int steps) {
    if (is_whole(rows, steps)) return start_whole();
    each_quad([&](float4& quad, int i, int k) {
      quad = load_singly(own_from_.at(i) + k, row() + i < rows ? steps - step() - k : 0);
    });
    own_from_.data += kSteps;
  }

  LOCKSTEP_INLINE bool is_whole(int rows, int steps) const {
    return in_quads_ && rows == kRows && steps == kSteps;
  }
  LOCKSTEP_INLINE void start_whole() {
    each_quad([&](float4& quad, int i, int k) { quad = __ldca(&quad_at(own_from_.at(i) + k)); });
    own_from_.data += kSteps;
  }

  LOCKSTEP_INLINE void finish(int offset) {
    each_quad([&](float4& quad, int i, int k) {
      float* to = own_to_ + offset + k * kPitch + i;
      to[0] = quad.x;
      to[kPitch] = quad.y;
      to[2 * kPitch] = quad.z;
      to[3 * kPitch] = quad.w;
    });
  }

 private:
  // Four threads take 16 steps of a row.
  static constexpr int kDown = kThreads / 4;
  static LOCKSTEP_INLINE int row() { return static_cast<int>(threadIdx.x / 4); }
  static LOCKSTEP_INLINE int step() { return static_cast<int>(threadIdx.x % 4 * 4); }

  template <class F>
  LOCKSTEP_INLINE void each_quad(F f) {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kRows / kDown; ++i) {
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSteps / 16; ++k) f(held_[i][k], i * kDown, k * 16);
    }
  }

  float* own_to_;
  Rows own_from_;
  bool in_quads_;
  float4 held_[kRows / kDown][kSteps / 16];
};

/// A team that can only multiply, and no more than `product_shape(kKernel)` at a time.
template <Kernel kKernel>
struct ProductTeam {
  static constexpr ProductShape kShape = product_shape(kKernel);
  static constexpr int kThreads = kShape.threads();

  Tile tile;
  float* local_memory;

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return {matrix.at(tile.first_row), matrix.stride};
  }

  LOCKSTEP_INLINE void multiply(const Product& p) const {
    __shared__ __align__(16) float slabs[2 * kSlab];
    TransposingCopy<kThreads, kRows, kSteps, kPitch> left(slabs, p.left);
    BlockCopy<kThreads, kSteps, kColumns> right(slabs + kSteps * kPitch, p.right);
    const auto start_copies = [&](int slab, int k) {
      left.start(p.rows, smaller(kSteps, p.depth - k));
      right.start(slab, smaller(kSteps, p.depth - k), p.columns);
      end_batch();
    };
    start_copies(0, 0);
    Sums sums(p.start, p.columns);
    int slab = 0;
    int k = 0;
    const auto await_slab = [&] {
      left.finish(slab);
      wait_for_batches<0>();
      __syncthreads();
    };
    // While the next slab is whole too, the loop needs no branch.
    const bool is_whole = left.is_whole(p.rows, kSteps) && right.is_whole(kSteps, p.columns);
    LOCKSTEP_NO_UNROLL
    for (const int end = is_whole ? p.depth - 2 * kSteps : -1; k <= end; k += kSteps) {
      await_slab();
      left.start_whole();
      right.start_whole(kSlab - slab);
      end_batch();
      sums.add(slabs + slab, kSteps);
      slab = kSlab - slab;
    }
    LOCKSTEP_NO_UNROLL
    for (; k < p.depth; k += kSteps, slab = kSlab - slab) {
      await_slab();
      if (k + kSteps < p.depth) start_copies(kSlab - slab, k + kSteps);
      sums.add(slabs + slab, p.depth - k);
    }
    sums.store(p);
  }

  LOCKSTEP_INLINE void multiply_transposed(const Product& p) const {
    constexpr int kSlabs = 3;
    __shared__ __align__(16) float slabs[kSlabs * kSlab];
    BlockCopy<kThreads, kSteps, kRows, kPitch> left(slabs, p.left);
    BlockCopy<kThreads, kSteps, kColumns> right(slabs + kSteps * kPitch, p.right);
    // Where all slabs are whole, the loop needs few branches.
    const auto sweep = [&](auto is_whole) {
      Cursor copied{0, smaller(p.chunk, p.depth)};
      Cursor added = copied;
      const auto steps = [&](Cursor at) { return is_whole ? kSteps : at.steps(); };
      const auto start_copies = [&](int slab) {
        if (!is_whole) {
          left.start(slab, copied.steps(), p.rows);
          right.start(slab, copied.steps(), p.columns);
        } else if (copied.first < p.depth) {
          left.start_whole(slab);
          right.start_whole(slab);
        }
        end_batch();
        copied.advance(steps(copied), p);
      };
      LOCKSTEP_UNROLL
      for (int i = 0; i < kSlabs - 1; ++i) start_copies(i * kSlab);
      int spare = (kSlabs - 1) * kSlab;
      LOCKSTEP_NO_UNROLL
      while (added.first < p.depth) {
        Sums sums(nullptr, 0);
        LOCKSTEP_NO_UNROLL
        do {
          wait_for_batches<kSlabs - 2>();
          __syncthreads();
          start_copies(spare);
          spare = spare == (kSlabs - 1) * kSlab ? 0 : spare + kSlab;
          sums.add(slabs + spare, steps(added));
        } while (!added.advance(steps(added), p));
        // The total of the chunks waits in the output, since registers could not hold it too.
        sums.add_output(p, added.first > p.chunk);
        sums.store(p);
      }
    };
    const bool is_whole = left.is_whole(kSteps, p.rows) && right.is_whole(kSteps, p.columns) &&
                          p.chunk % kSteps == 0 && p.depth % kSteps == 0;
    is_whole ? sweep(std::true_type{}) : sweep(std::false_type{});
  }

 private:
  static constexpr int kRows = kShape.rows;
  static constexpr int kColumns = kShape.columns;
  static constexpr int kSteps = kShape.steps;
  static constexpr int kPitch = kRows + 4;  // which spreads the transposed stores over the banks
  /// The left operand as (steps, rows), then the right one as (steps, columns).
  static constexpr int kSlab = kSteps * (kPitch + kColumns);

  /// Walks k in slabs that never straddle two chunks.
  struct Cursor {
    int first, chunk_end;

    LOCKSTEP_INLINE int steps() const { return smaller(kSteps, chunk_end - first); }
    /// Returns whether a chunk has ended.
    LOCKSTEP_INLINE bool advance(int count, const Product& p) {
      first += count;
      if (first < chunk_end) return false;
      chunk_end = smaller(chunk_end + p.chunk, p.depth);
      return true;
    }
  };

  /// One thread's outputs, in runs of four rows and columns. A warp's threads lie 4 down and 8
  /// across, in an order that lets neighbours share each load from shared memory.
  class Sums {
   public:
    LOCKSTEP_INLINE Sums(const float* start, int columns) {
      constexpr int kWarpsAcross = kColumns / (8 * kOwnColumns);
      const int warp = static_cast<int>(threadIdx.x / 32);
      const int lane = static_cast<int>(threadIdx.x % 32);
      row_ = warp / kWarpsAcross * 4 * kOwnRows + (lane % 2 + lane / 16 * 2) * kRun;
      column_ = warp % kWarpsAcross * 8 * kOwnColumns + lane / 2 % 8 * 4;
      LOCKSTEP_UNROLL
      for (int j = 0; j < kOwnColumns; ++j) {
        const float first = start != nullptr && column(j) < columns ? start[column(j)] : 0.0F;
        LOCKSTEP_UNROLL
        for (int i = 0; i < kOwnRows; ++i) sum_[i][j] = first;
      }
    }

    /// Steps past the last are left out, not padded with zeros, which would turn −0 into +0.
    LOCKSTEP_INLINE void add(const float* slab, int steps) {
      const auto* left = static_cast<const float*>(__builtin_assume_aligned(slab + row_, 4 * kRun));
      const auto* right =
          static_cast<const float*>(__builtin_assume_aligned(slab + kSteps * kPitch + column_, 16));
      if (steps >= kSteps) {
        LOCKSTEP_UNROLL
        for (int k = 0; k < kSteps; ++k) add_step(left + k * kPitch, right + k * kColumns);
      } else {
        LOCKSTEP_NO_UNROLL
        for (int k = 0; k < steps; ++k) add_step(left + k * kPitch, right + k * kColumns);
      }
    }

    /// Adds what the output holds, or +0 if it holds nothing yet.
    LOCKSTEP_INLINE void add_output(const Product& p, bool is_written) {
      each_quad(p, [&](auto is_whole, const float* from, int count, float* sum) {
        const float4 old = !is_written ? float4{}
                           : is_whole  ? quad_at(from)
                                       : load_singly(from, count);
        sum[0] = old.x + sum[0];
        sum[1] = old.y + sum[1];
        sum[2] = old.z + sum[2];
        sum[3] = old.w + sum[3];
      });
    }

    LOCKSTEP_INLINE void store(const Product& p) {
      each_quad(p, [](auto is_whole, float* to, int count, const float* sum) {
        const float4 quad{sum[0], sum[1], sum[2], sum[3]};
        is_whole ? static_cast<void>(quad_at(to) = quad) : store_singly(to, count, quad);
      });
    }

   private:
    static constexpr int kOwnRows = kShape.own_rows;
    static constexpr int kOwnColumns = kShape.own_columns;
    static constexpr int kRun = kOwnRows < 4 ? kOwnRows : 4;

    LOCKSTEP_INLINE int row(int i) const { return row_ + i / 4 * 16 + i % 4; }
    LOCKSTEP_INLINE int column(int j) const { return column_ + j / 4 * 32 + j % 4; }

    /// Calls f(whether all quads are whole, place in the output, floats that exist there, sums).
    template <class F>
    LOCKSTEP_INLINE void each_quad(const Product& p, F f) {
      const auto visit = [&](auto is_whole) {
        LOCKSTEP_UNROLL
        for (int i = 0; i < kOwnRows; ++i) {
          LOCKSTEP_UNROLL
          for (int j = 0; j < kOwnColumns; j += 4) {
            f(is_whole, p.out.at(row(i)) + column(j), row(i) < p.rows ? p.columns - column(j) : 0,
              sum_[i] + j);
          }
        }
      };
      const bool is_whole = in_quads(p.out) && p.rows == kRows && p.columns == kColumns;
      is_whole ? visit(std::true_type{}) : visit(std::false_type{});
    }

    LOCKSTEP_INLINE void add_step(const float* left, const float* right) {
      float a[kOwnRows];
      float b[kOwnColumns];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kOwnRows; ++i) a[i] = left[i / 4 * 16 + i % 4];
      LOCKSTEP_UNROLL
      for (int j = 0; j < kOwnColumns; ++j) b[j] = right[j / 4 * 32 + j % 4];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kOwnRows; ++i) {
        LOCKSTEP_UNROLL
        for (int turn = 0; turn < kOwnColumns; ++turn) {
          const int j = i % 2 == 0 ? turn : kOwnColumns - 1 - turn;  // to and fro reuses an operand
          sum_[i][j] = mul_add(a[i], b[j], sum_[i][j]);
        }
      }
    }

    int row_, column_;
    float sum_[kOwnRows][kOwnColumns];
  };
};

}  // namespace lockstep::kernels::cuda
