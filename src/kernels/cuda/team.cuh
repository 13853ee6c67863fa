#pragma once

// The GPU's team: one block, whose groups of threads take the items of a stage at once. See
// kernels/tile.h.

#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/narrow_runs.cuh"
#include "kernels/cuda/pass_by.cuh"
#include "kernels/stages/attention.h"

namespace lockstep::kernels::cuda {

template <class GroupLanes, int kBlockThreads, int kVectorRegisters,
          class Capacities = HeadCapacities<kNarrowHead>>
struct Team {
  using Lanes = GroupLanes;
  using Vec = typename Lanes::Vec;
  static constexpr int kThreads = kBlockThreads;
  static constexpr int kColumns = Lanes::kColumns;
  static constexpr int kRegisters = kVectorRegisters;
  using Heads = Capacities;

  Tile tile;
  float* local_memory;

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return tile_rows(matrix, tile, local_memory);
  }
  LOCKSTEP_INLINE Lanes lanes(int first, int end) const { return {first, end}; }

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
    for (int i = static_cast<int>(threadIdx.x); i < count; i += kThreads) f(i);
  }
  template <class F>
  LOCKSTEP_INLINE void each_scalar(int outer, int inner, F f) const {
    each_pair(static_cast<int>(threadIdx.x), kThreads, outer, inner, f);
  }
  template <class F>
  LOCKSTEP_INLINE void across(int width, F f) const {
    _Pragma("unroll (kInQuads ? 4 : 2)") for (int first = 0; first < width; first += kLanes) {
      f(lanes(first, width));
    }
  }
  template <class F>
  LOCKSTEP_INLINE void each_vector(int count, int width, F f) const {
    each(count, (width + kLanes - 1) >> 4, [&](int i, int j) { f(i, lanes(j * kLanes, width)); });
  }
  template <class F>
  LOCKSTEP_INLINE void each_long_vector(int count, int width, F f) const {
    each_vector(count, width, f);
  }
  template <class F>
  LOCKSTEP_INLINE void each_position(int length, int width, F f) const {
    each_vector(tile.rows, width,
                [&](int row, Lanes columns) { f(row, small_remainder(row, length), columns); });
  }

  LOCKSTEP_INLINE void sync() const { __syncthreads(); }
  LOCKSTEP_INLINE float sum_lanes(Vec x) const { return Lanes::sum(x); }
  LOCKSTEP_INLINE Vec swap_pairs(Vec x) const { return Lanes::swap_pairs(x); }
  LOCKSTEP_INLINE void store_once(float* to, float value) const {
    if (threadIdx.x % Lanes::kThreads == 0) *to = value;
  }
  template <int kMost>
  LOCKSTEP_INLINE auto scalars(const float* from, int count) const {
    if constexpr (kInQuads) {
      return Scalars<kMost>(from, count);
    } else {
      return from;
    }
  }

  template <int kWidest, class F>
  LOCKSTEP_INLINE void pass_by(Passing from, int count, int width, F f) const {
    if constexpr (Lanes::kThreads == 32) {
      pass_through_shared<kGroups, kWidest>(from, count, width, f);
    } else {
      f(from.first, from.second, from.notes, count);
    }
  }

  LOCKSTEP_INLINE void multiply(const Product& product) const {
    static_assert(kThreads == kNarrowThreads);
    product.snaps ? multiply_in_runs(product) : cuda::multiply(product);
  }
  LOCKSTEP_INLINE void snap_weights(const Reorder& copy) const { cuda::snap_weights(copy, tile); }
  LOCKSTEP_INLINE void snap_runs(Rows from, int columns, Rows to) const {
    cuda::snap_runs(from, tile.rows, columns, to);
  }
  /// In fp32 only: a snapped one has a kernel of its own.
  LOCKSTEP_INLINE void multiply_transposed(const Product& product) const {
    static_assert(kThreads == kNarrowThreads);
    cuda::multiply_transposed(product);
  }

 private:
  static constexpr int kGroups = kThreads / Lanes::kThreads;
  static constexpr bool kInQuads = Lanes::kThreads < kColumns;
  static LOCKSTEP_INLINE int group() { return static_cast<int>(threadIdx.x / Lanes::kThreads); }
};

}  // namespace lockstep::kernels::cuda
