#pragma once

// The snapped product of a wide layer, and any snapped weight's gradient. Each four warps take 64
// rows of the output, a square at a time.

#include <type_traits>

#include "kernels/cuda/copy_queue.cuh"
#include "kernels/cuda/run_share.cuh"

namespace lockstep::kernels::cuda {

/// A team that can only multiply in runs, and no more than kRows × kColumns at a time.
template <int kRows, int kColumns>
struct RunsTeam {
  static constexpr int kThreads = 2 * kRows;
  // A small tile waits for memory more than it works, so it fetches further ahead.
  static constexpr int kSlots = kColumns > 128 ? 2 : kColumns > 64 ? 3 : 4;
  static constexpr int kAhead = kColumns > 64 ? 1 : 2;
  using Weights = CopyQueue<kThreads, kSlots, kColumns * kRunBytes>;
  using Operands = CopyQueue<kThreads, kSlots, kColumns * kRunBytes, kRows * kRunBytes>;

  Tile tile;
  float* local_memory;

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return {matrix.at(tile.first_row), matrix.stride};
  }

  /// The left operand goes from memory to registers, and is snapped there.
  LOCKSTEP_INLINE void multiply(const Product& p) const {
    const bool aligned = in_quads(p.left);
    const float* rows[2];  // those past the edge repeat the last, and are not stored
    unrolled<2>([&](int r) { rows[r] = p.left.at(smaller(first_row() + r, p.rows - 1)); });
    RunShare<> ahead[kAhead][2];
    const auto fetch = [&](RunShare<>(&pair)[2], int k) {
      if (k >= p.depth) return;
      if (aligned && k + kRunSteps <= p.depth) {
        unrolled<2>([&](int r) { pair[r].load_quads(rows[r] + k); });
      } else {
        unrolled<2>(
            [&](int r) { pair[r].gather(p.depth - k, [&](int i) { return rows[r][k + i]; }); });
      }
    };
    const auto copies = [&](int run) { return TwoCopies{p.right.at(run), bytes_of(p.columns)}; };
    const Weights weights(room(), ceil_div(p.depth, kRunSteps), copies);
    unrolled<kAhead>([&](int i) { fetch(ahead[i], i * kRunSteps); });
    Sums sums;
    LOCKSTEP_NO_UNROLL
    for (int k = 0; k < p.depth;) {
      unrolled<kAhead>([&](int i) {
        if (k >= p.depth) return;
        uint32_t left[16];
        unrolled<2>([&](int r) {
          ahead[i][r].snap_to_words([&](int e, uint32_t word) { left[2 * e + r] = word; });
        });
        fetch(ahead[i], k + kAhead * kRunSteps);
        sums.add_run(left, weights.await(k / unsigned{kRunSteps}, copies), p.columns);
        k += kRunSteps;
      });
    }
    sums.store(p);
  }

  /// Both operands come snapped, so that the depth and the chunk count runs. See `SnapRuns`.
  LOCKSTEP_INLINE void multiply_transposed(const Product& p) const {
    if (!kHasBf16) return;
    const auto copies = [&](int run) {
      return TwoCopies{p.right.at(run), bytes_of(p.columns), p.left.at(run), bytes_of(p.rows)};
    };
    const Operands operands(room(), p.depth, copies);
    Sums total;
    LOCKSTEP_NO_UNROLL
    for (int first = 0; first < p.depth; first += p.chunk) {
      Sums sums;
      LOCKSTEP_NO_UNROLL
      for (int run = first; run < smaller(first + p.chunk, p.depth); ++run) {
        const uint32_t slot = operands.await(run, copies);
        const auto* const group = static_cast<const uint32_t*>(__cvta_shared_to_generic(
            slot + (kColumns + thread() / 32 * kSnappedGroup) * kRunBytes));
        uint32_t left[16];
        unrolled<16>([&](int i) { left[i] = group[word_of_piece(i % 2, i / 2)]; });
        sums.add_run(left, slot, p.columns);
      }
      unrolled<kColumns / 2>([&](int i) { total.at[i] = total.at[i] + sums.at[i]; });
    }
    total.store(p);
  }

 private:
  static LOCKSTEP_INLINE int thread() { return static_cast<int>(threadIdx.x % kThreads); }
  static LOCKSTEP_INLINE int first_row() { return thread() / 32 * 16 + own_pair(); }
  static LOCKSTEP_INLINE int bytes_of(int columns) {
    return ((columns + kSnappedGroup - 1) & -kSnappedGroup) * kRunBytes;
  }
  LOCKSTEP_INLINE uint32_t room() const { return (shared_address(local_memory) + 127) & ~127U; }

  /// One thread's outputs. In the order of `own_pair`, each eight are four adjacent columns of its
  /// two rows.
  struct Sums {
    float at[kColumns / 2] = {};

    LOCKSTEP_INLINE void add_run(const uint32_t (&left)[16], uint32_t right, int columns) {
      unrolled<kColumns / 64>([&](int square) {
        if (square > 0 && 64 * square >= columns) return;
        float run[32];
        multiply_square(left, AlongRows<kRunSteps>{right + 64 * square * kRunBytes}, run);
        unrolled<32>([&](int i) { at[32 * square + i] = at[32 * square + i] + run[i]; });
      });
    }

    LOCKSTEP_INLINE void store(const Product& p) {
      const int first = thread() % 4 * 4;
      const auto place = [](int j, int r, int i) { return 8 * j + 2 * r + i / 2 + i % 2 * 4; };
      // All loads come before any store, which they could not overtake.
      unrolled<kColumns / 4>([&](int i) {
        const int column = first + i / 4 * 16 + i % 4;
        if (p.start == nullptr) return;
        const float start = p.start[smaller(column, p.columns - 1)];
        unrolled<2>([&](int r) { at[place(i / 4, r, i % 4)] += start; });
      });
      const auto visit = [&](auto is_whole) {
        unrolled<2>([&](int r) {
          if (first_row() + r >= p.rows) return;
          float* const to = p.out.at(first_row() + r) + first;
          unrolled<kColumns / 16>([&](int j) {
            const float4 quad{at[place(j, r, 0)], at[place(j, r, 1)], at[place(j, r, 2)],
                              at[place(j, r, 3)]};
            is_whole ? static_cast<void>(quad_at(to + 16 * j) = quad)
                     : store_singly(to + 16 * j, p.columns - first - 16 * j, quad);
          });
        });
      };
      in_quads(p.out) && p.columns == kColumns ? visit(std::true_type{}) : visit(std::false_type{});
    }
  };
};

}  // namespace lockstep::kernels::cuda
