#pragma once

// The GPU's team: one block, whose half-warps take the items of a stage at once. A vector is one
// float in each of a half-warp's threads. See kernels/tile.h.

#include "kernels/cuda/product.cuh"

namespace lockstep::kernels::cuda {

struct Lanes {
  int column;  // this thread's
  bool active;

  LOCKSTEP_INLINE float load(const float* row) const { return active ? row[column] : 0.0F; }
  LOCKSTEP_INLINE float load_if(bool wanted, const float* row) const {
    return wanted && active ? row[column] : 0.0F;
  }
  LOCKSTEP_INLINE void store(float* row, float value) const {
    if (active) row[column] = value;
  }
  LOCKSTEP_INLINE void load_four(const float* from, float (&out)[4]) const {
    const float4 quad = reinterpret_cast<const float4*>(from)[column];
    out[0] = quad.x;
    out[1] = quad.y;
    out[2] = quad.z;
    out[3] = quad.w;
  }
  LOCKSTEP_INLINE void store_four(float* to, const float (&in)[4]) const {
    reinterpret_cast<float4*>(to)[column] = {in[0], in[1], in[2], in[3]};
  }
  LOCKSTEP_INLINE float keep(float value) const { return active ? value : 0.0F; }

  /// Loads a batch of rows before adding any. A sum that starts from +0 is never −0, so the zeros
  /// that fill the last batch change no bit.
  LOCKSTEP_INLINE float sum_rows(Rows rows, int count) const {
    constexpr int kBatch = 16;
    float sum = 0.0F;
    const float* term = rows.data + column;
    LOCKSTEP_NO_UNROLL
    for (int left = active ? count : 0; left > 0; left -= kBatch) {
      float terms[kBatch];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBatch; ++i, term += rows.stride) terms[i] = i < left ? *term : 0.0F;
      LOCKSTEP_UNROLL
      for (const float each : terms) sum = sum + each;
    }
    return sum;
  }
  LOCKSTEP_INLINE float sum_products(Rows a, Rows b, int count) const {
    constexpr int kBatch = 8;
    float sum = 0.0F;
    for (int first = 0; first < count; first += kBatch) {
      float left[kBatch];
      float right[kBatch];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        left[i] = load_if(first + i < count, a[first + i]);
        right[i] = load_if(first + i < count, b[first + i]);
      }
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < count) sum = mul_add(left[i], right[i], sum);
      }
    }
    return sum;
  }

  template <int kCapacity>
  LOCKSTEP_INLINE void load_transposed(Rows rows, int width, float (&out)[kCapacity]) const {
    LOCKSTEP_UNROLL
    for (int d = 0; d < kCapacity; ++d) out[d] = active && d < width ? rows[column][d] : 0.0F;
  }
  template <int kCapacity>
  LOCKSTEP_INLINE void store_transposed(Rows rows, int width, const float (&in)[kCapacity]) const {
    LOCKSTEP_UNROLL
    for (int d = 0; d < kCapacity; ++d) {
      if (active && d < width) rows[column][d] = in[d];
    }
  }
};

/// Calls f(i, j) for every `step`-th pair of (outer, inner), from the `first` on.
template <class F>
LOCKSTEP_INLINE void each_pair(int first, int step, int outer, int inner, F f) {
  int i = small_quotient(first, inner);
  int j = first - i * inner;
  const int carry = small_quotient(step, inner);
  LOCKSTEP_NO_UNROLL
  while (i < outer) {
    f(i, j);
    j += step - carry * inner;
    i += carry + (j >= inner ? 1 : 0);
    j -= j >= inner ? inner : 0;
  }
}

struct Team {
  using Vec = float;
  using Lanes = cuda::Lanes;
  static constexpr int kGroups = kBlockThreads / kLanes;

  Tile tile;
  float* local_memory;

  static LOCKSTEP_INLINE int lane() { return static_cast<int>(threadIdx.x % kLanes); }
  static LOCKSTEP_INLINE int group() { return static_cast<int>(threadIdx.x / kLanes); }
  static LOCKSTEP_INLINE unsigned half_warp() { return 0xFFFFU << (threadIdx.x & kLanes); }

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return tile_rows(matrix, tile, local_memory);
  }
  LOCKSTEP_INLINE Lanes lanes(int first, int end) const {
    return {first + lane(), first + lane() < end};
  }

  template <class F>
  LOCKSTEP_INLINE void each(int count, F f) const {
    LOCKSTEP_NO_UNROLL
    for (int i = group(); i < count; i += kGroups) f(i);
  }
  template <class F>
  LOCKSTEP_INLINE void each(int outer, int inner, F f) const {
    each_pair(group(), kGroups, outer, inner, f);
  }
  template <class F>
  LOCKSTEP_INLINE void each_scalar(int count, F f) const {
    LOCKSTEP_NO_UNROLL
    for (int i = static_cast<int>(threadIdx.x); i < count; i += kBlockThreads) f(i);
  }
  template <class F>
  LOCKSTEP_INLINE void each_scalar(int outer, int inner, F f) const {
    each_pair(static_cast<int>(threadIdx.x), kBlockThreads, outer, inner, f);
  }
  template <class F>
  LOCKSTEP_INLINE void across(int width, F f) const {
    _Pragma("unroll 2") for (int first = 0; first < width; first += kLanes) f(lanes(first, width));
  }
  template <class F>
  LOCKSTEP_INLINE void each_vector(int count, int width, F f) const {
    each(count, (width + kLanes - 1) >> 4, [&](int i, int j) { f(i, lanes(j * kLanes, width)); });
  }
  template <class F>
  LOCKSTEP_INLINE void each_position(int length, int width, F f) const {
    each_vector(tile.rows, width,
                [&](int row, Lanes columns) { f(row, small_remainder(row, length), columns); });
  }

  LOCKSTEP_INLINE void sync() const { __syncthreads(); }
  LOCKSTEP_INLINE float sum_lanes(float x) const {
    LOCKSTEP_UNROLL
    for (int gap = kLanes / 2; gap > 0; gap /= 2) x = x + __shfl_xor_sync(half_warp(), x, gap);
    return x;
  }
  LOCKSTEP_INLINE float swap_pairs(float x) const { return __shfl_xor_sync(half_warp(), x, 1); }
  LOCKSTEP_INLINE void store_once(float* to, float value) const {
    if (lane() == 0) *to = value;
  }
  LOCKSTEP_INLINE void multiply(const Product& product) const { cuda::multiply(product); }
  LOCKSTEP_INLINE void multiply_transposed(const Product& product) const {
    cuda::multiply_transposed(product, tile);
  }
};

}  // namespace lockstep::kernels::cuda
