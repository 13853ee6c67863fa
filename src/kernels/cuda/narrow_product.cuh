#pragma once

// A narrow product's time goes into instructions other than its multiply-adds. So both
// products load four floats at once, and the weights come in panels that need no address sums.

#include "kernels/cuda/quad.cuh"
#include "kernels/panels.h"

namespace lockstep::kernels::cuda {

inline constexpr int kNarrowThreads = 256;

/// One column of kRows rows. `weights` is that column in its panel.
template <int kRows>
LOCKSTEP_INLINE void multiply_column(const Product& p, int row, int column, const float* weights) {
  const float* left[kRows];  // rows past the edge repeat the last, and are not stored
  float sum[kRows];
  const float start = p.start == nullptr || column >= p.columns ? 0.0F : p.start[column];
  LOCKSTEP_UNROLL
  for (int i = 0; i < kRows; ++i) {
    left[i] = p.left[smaller(row + i, p.rows - 1)];
    sum[i] = start;
  }
  const auto add_quads = [&]<int kQuads>() {
    float4 b[kQuads];
    LOCKSTEP_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      b[q] = __ldca(reinterpret_cast<const float4*>(weights) + q * kPanelColumns);
    }
    LOCKSTEP_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      LOCKSTEP_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const float4 a = reinterpret_cast<const float4*>(left[i])[q];
        sum[i] = mul_add(a.y, b[q].y, mul_add(a.x, b[q].x, sum[i]));
        sum[i] = mul_add(a.w, b[q].w, mul_add(a.z, b[q].z, sum[i]));
      }
    }
    weights += 4 * kQuads * kPanelColumns;
    LOCKSTEP_UNROLL
    for (const float*& each : left) each += 4 * kQuads;
  };
  int depth = p.depth;
  if (in_quads(p.left)) {
    LOCKSTEP_NO_UNROLL
    for (; depth >= 32; depth -= 32) add_quads.template operator()<8>();
    LOCKSTEP_NO_UNROLL
    for (; depth >= 4; depth -= 4) add_quads.template operator()<1>();
  }
  LOCKSTEP_NO_UNROLL
  for (int k = 0; k < depth; ++k) {
    const float b = weights[(k & ~3) * kPanelColumns + (k & 3)];
    LOCKSTEP_UNROLL
    for (int i = 0; i < kRows; ++i) sum[i] = mul_add(left[i][k], b, sum[i]);
  }
  LOCKSTEP_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (row + i < p.rows && column < p.columns) p.out[row + i][column] = sum[i];
  }
}

/// A warp takes a panel. Where there are few panels, 2^`split` warps share the rows of each.
template <int kRows>
LOCKSTEP_INLINE void multiply_panels(const Product& p, int split) {
  const int warp = static_cast<int>(threadIdx.x / kPanelColumns);
  const int lane = static_cast<int>(threadIdx.x % kPanelColumns);
  LOCKSTEP_NO_UNROLL
  for (int panel = warp >> split; panel * kPanelColumns < p.columns;
       panel += kNarrowThreads / kPanelColumns >> split) {
    LOCKSTEP_NO_UNROLL
    for (int row = (warp & ((1 << split) - 1)) * kRows; row < p.rows; row += kRows << split) {
      multiply_column<kRows>(p, row, panel * kPanelColumns + lane, p.right[panel] + 4 * lane);
    }
  }
}

__device__ __noinline__ inline void multiply(const Product p) {
  const int split = (p.columns <= 32) + (p.columns <= 64) + (p.columns <= 128);
  const int rows = (p.rows + (1 << split) - 1) >> split;
  if (rows <= 1) return multiply_panels<1>(p, split);
  if (rows <= 2) return multiply_panels<2>(p, split);
  if (rows <= 4) return multiply_panels<4>(p, split);
  if (rows <= 6) return multiply_panels<6>(p, split);
  multiply_panels<8>(p, split);
}

/// Each thread holds kSide × kSide outputs, and loads eight steps before it uses any.
template <int kSide>
LOCKSTEP_INLINE void multiply_squares(const Product& p) {
  struct alignas(kSide * sizeof(float)) Side {
    float at[kSide];
  };
  const int across = ceil_div(p.columns, kSide);
  for (int item = static_cast<int>(threadIdx.x); item < ceil_div(p.rows, kSide) * across;
       item += kNarrowThreads) {
    const int row = item / across * kSide;
    const int column = item % across * kSide;
    const Rows left = p.left.from_column(row);
    const Rows right = p.right.from_column(column);
    Side sum[kSide] = {};
    const auto add_steps = [&]<int kSteps>(int first) {
      Side a[kSteps];
      Side b[kSteps];
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSteps; ++k) {
        a[k] = *reinterpret_cast<const Side*>(left[first + k]);
        b[k] = *reinterpret_cast<const Side*>(right[first + k]);
      }
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSteps; ++k) {
        LOCKSTEP_UNROLL
        for (int i = 0; i < kSide; ++i) {
          LOCKSTEP_UNROLL
          for (int j = 0; j < kSide; ++j) {
            sum[i].at[j] = mul_add(a[k].at[i], b[k].at[j], sum[i].at[j]);
          }
        }
      }
    };
    int k = 0;
    LOCKSTEP_NO_UNROLL
    for (; k + 8 <= p.depth; k += 8) add_steps.template operator()<8>(k);
    LOCKSTEP_NO_UNROLL
    for (; k < p.depth; ++k) add_steps.template operator()<1>(k);
    const bool whole = in_quads(p.out) && column + kSide <= p.columns;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kSide && row + i < p.rows; ++i) {
      float* to = p.out[row + i] + column;
      if (whole) *reinterpret_cast<Side*>(to) = sum[i];
      LOCKSTEP_UNROLL
      for (int j = 0; j < kSide; ++j) {
        if (!whole && column + j < p.columns) to[j] = sum[i].at[j];
      }
    }
  }
}

/// Of one chunk. A quad that begins inside an aligned row ends inside its stride; the excess is not
/// stored.
LOCKSTEP_INLINE void multiply_transposed(const Product& p) {
  if (in_quads(p.left) && in_quads(p.right) && p.left.stride > 0 && p.right.stride > 0) {
    multiply_squares<4>(p);
  } else {
    multiply_squares<1>(p);
  }
}

}  // namespace lockstep::kernels::cuda
