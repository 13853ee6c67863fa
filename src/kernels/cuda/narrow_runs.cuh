#pragma once

// A narrow team's snapped product. Its tiles have few rows, so the weights are the matrix units'
// left operand: a warp takes 16 columns of 8 rows at a time.

#include "kernels/cuda/block_products.cuh"
#include "kernels/cuda/narrow_product.cuh"
#include "kernels/cuda/run_share.cuh"
#include "kernels/stages/copy.h"

namespace lockstep::kernels::cuda {

inline constexpr int kNarrowWarps = kNarrowThreads / 32;

/// The tile is one run. Two warps take each group of its columns.
LOCKSTEP_INLINE void snap_weights(const Reorder& copy, const Tile& tile) {
  static_assert(SnapWeights::kColumns == kNarrowWarps / 2 * kSnappedGroup);
  const int warp = static_cast<int>(threadIdx.x / 32);
  const int first = tile.part * SnapWeights::kColumns + warp / 2 * kSnappedGroup;
  if (!kHasBf16 || first >= copy.order.columns) return;
  const int column = smaller(first + own_pair() + warp % 2, copy.order.columns - 1);
  RunShare<> share;
  share.gather(tile.rows,
               [&](int k) { return copy.in[copy.order.at(tile.first_row + k, column)]; });
  float* const group = copy.out.at(tile.index) + first * kRunWords;
  share.snap_to_words(
      [&](int e, uint32_t word) { group[word_of_piece(warp % 2, e)] = float_of(word); });
}

/// A warp takes a run of a group of columns at a time.
LOCKSTEP_INLINE void snap_runs(Rows from, int rows, int columns, Rows to) {
  if (!kHasBf16) return;
  each_pair(
      static_cast<int>(threadIdx.x / 32), kNarrowWarps, ceil_div(rows, kRunSteps),
      ceil_div(columns, kSnappedGroup), [&](int run, int group) {
        const int column = group * kSnappedGroup + own_pair();
        const int steps = rows - run * kRunSteps;
        const Rows own = from.from_row(run * kRunSteps).from_column(column);
        RunShare<> pair[2];
        if (in_quads(from) && column + 1 < columns) {
          unrolled<16>([&](int i) {
            const int k = RunShare<>::step(i);
            const float2 two = k < steps ? *reinterpret_cast<const float2*>(own[k]) : float2{};
            pair[0].at[i] = two.x;
            pair[1].at[i] = two.y;
          });
        } else {
          unrolled<2>([&](int r) {
            pair[r].gather(column + r < columns ? steps : 0, [&](int k) { return own[k][r]; });
          });
        }
        float* const words = to.at(run) + group * kSnappedGroup * kRunWords;
        unrolled<2>([&](int r) {
          pair[r].snap_to_words(
              [&](int e, uint32_t x) { words[word_of_piece(r, e)] = float_of(x); });
        });
      });
}

template <int kSteps>
LOCKSTEP_INLINE void add_run(const float* row, int steps, bool in_quads, const float* weights,
                             float (&total)[4]) {
  uint32_t left[kSteps / 4];
  unrolled<kSteps / 4>(
      [&](int i) { left[i] = bits_of(__ldca(weights + word_of_piece(i % 2, i / 2))); });
  RunShare<kSteps> share;
  in_quads&& steps >= kSteps ? share.load_quads(row)
                             : share.gather(steps, [&](int k) { return row[k]; });
  uint32_t right[kSteps / 8];
  share.snap_to_words([&](int e, uint32_t word) { right[e] = word; });
  float sums[4] = {};
  unrolled<kSteps / 16>([&](int j) { add_sixteen_steps(left + 4 * j, right + 2 * j, sums); });
  unrolled<4>([&](int i) { total[i] = total[i] + sums[i]; });
}

__device__ __noinline__ inline void multiply_in_runs(const Product p) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  const int groups = ceil_div(p.columns, kSnappedGroup);
  const bool aligned = in_quads(p.left);
  LOCKSTEP_NO_UNROLL
  for (int item = static_cast<int>(threadIdx.x / 32); kHasBf16; item += kNarrowWarps) {
    const int top = small_quotient(item, groups) * 8;
    if (top >= p.rows) break;
    const int group = item - top / 8 * groups;
    const int column = group * kSnappedGroup + own_pair();
    float start[2];
    unrolled<2>([&](int r) {
      start[r] = p.start != nullptr && column + r < p.columns ? p.start[column + r] : 0.0F;
    });
    const float* row = p.left[smaller(top + lane / 4, p.rows - 1)];
    const float* weights = p.right.data + group * kSnappedGroup * kRunWords;
    float total[4] = {};
    int steps = p.depth;
    LOCKSTEP_NO_UNROLL
    for (; steps > kRunSteps / 2; steps -= kRunSteps, row += kRunSteps, weights += p.right.stride) {
      add_run<kRunSteps>(row, steps, aligned, weights, total);
    }
    if (steps > 0) add_run<kRunSteps / 2>(row, steps, aligned, weights, total);
    unrolled<4>([&](int i) {
      const int to = top + lane % 4 * 2 + i % 2;
      if (to < p.rows && column + i / 2 < p.columns)
        p.out[to][column + i / 2] = start[i / 2] + total[i];
    });
  }
}

}  // namespace lockstep::kernels::cuda
