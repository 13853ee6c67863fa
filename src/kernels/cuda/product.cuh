#pragma once

#include "kernels/tile.h"

namespace lockstep::kernels::cuda {

inline constexpr int kBlockThreads = 256;

/// Each thread holds kRows × kColumns outputs. It loads kDepth steps before it uses any, because
/// at these sizes the time goes into waiting for memory.
template <int kRows, int kColumns, int kDepth>
LOCKSTEP_INLINE void multiply_blocked(const Product& p) {
  const int column_groups = ceil_div(p.columns, kColumns);
  const int items = ceil_div(p.rows, kRows) * column_groups;
  for (int item = static_cast<int>(threadIdx.x); item < items; item += kBlockThreads) {
    const int row = item / column_groups * kRows;
    const int column = item % column_groups;
    // Outputs past the edge repeat the last row or column and are not stored.
    const float* left[kRows];
    const float* right[kColumns];
    float sum[kRows][kColumns];
    LOCKSTEP_UNROLL
    for (int i = 0; i < kRows; ++i) left[i] = p.left[smaller(row + i, p.rows - 1)];
    LOCKSTEP_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      const int clamped = smaller(column + j * column_groups, p.columns - 1);
      right[j] = p.right.data + clamped;
      const float start = p.start == nullptr ? 0.0F : p.start[clamped];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kRows; ++i) sum[i][j] = start;
    }
    const auto advance = [&]<int kSteps>(int first) {
      float a[kSteps][kRows];
      float b[kSteps][kColumns];
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSteps; ++k) {
        LOCKSTEP_UNROLL
        for (int j = 0; j < kColumns; ++j) b[k][j] = right[j][(first + k) * p.right.stride];
        LOCKSTEP_UNROLL
        for (int i = 0; i < kRows; ++i) a[k][i] = left[i][(first + k) * p.left_step];
      }
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSteps; ++k) {
        LOCKSTEP_UNROLL
        for (int i = 0; i < kRows; ++i) {
          LOCKSTEP_UNROLL
          for (int j = 0; j < kColumns; ++j) sum[i][j] = mul_add(a[k][i], b[k][j], sum[i][j]);
        }
      }
    };
    int k = 0;
    for (; k + kDepth <= p.depth; k += kDepth) advance.template operator()<kDepth>(k);
    if constexpr (kDepth > 4) {
      for (; k + 4 <= p.depth; k += 4) advance.template operator()<4>(k);
    }
    for (; k < p.depth; ++k) advance.template operator()<1>(k);
    LOCKSTEP_UNROLL
    for (int i = 0; i < kRows; ++i) {
      LOCKSTEP_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        const int at = column + j * column_groups;
        if (row + i < p.rows && at < p.columns) p.out[row + i][at] = sum[i][j];
      }
    }
  }
}

/// Takes the smallest blocking that gives each thread one item.
__device__ __noinline__ inline void multiply(const Product p) {
  const auto fits = [&](int rows, int columns) {
    return ceil_div(p.rows, rows) * ceil_div(p.columns, columns) <= kBlockThreads;
  };
  if (fits(1, 1)) return multiply_blocked<1, 1, 32>(p);
  if (fits(2, 1)) return multiply_blocked<2, 1, 16>(p);
  if (fits(4, 1)) return multiply_blocked<4, 1, 16>(p);
  if (fits(4, 2)) return multiply_blocked<4, 2, 8>(p);
  multiply_blocked<4, 4, 8>(p);
}

}  // namespace lockstep::kernels::cuda
