#pragma once

// The two ways in which a group of a GPU's threads holds a vector.

#include "kernels/cuda/quad.cuh"

namespace lockstep::kernels::cuda {

/// Code for older GPUs leaves out what needs bf16, and is never asked for it. See `Tiling`.
#if __CUDA_ARCH__ >= 800
inline constexpr bool kHasBf16 = true;
#else
inline constexpr bool kHasBf16 = false;
#endif

/// Both rounded to the nearest, as they lie in memory. It needs Ampere or later.
LOCKSTEP_INLINE uint32_t bf16_pair(float first, float second) {
  uint32_t pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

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

/// x as the thread `gap` away in a group of `kThreads` has it.
template <int kThreads>
LOCKSTEP_INLINE float from_neighbour(float x, int gap) {
  return __shfl_xor_sync(((1U << kThreads) - 1) << (threadIdx.x & (32 - kThreads)), x, gap);
}

/// One float in each of `kCount` threads.
template <int kCount>
struct ThreadLanes {
  using Vec = float;
  static constexpr int kThreads = kCount;
  static constexpr int kColumns = kCount;

  int column;  // this thread's
  bool active;

  LOCKSTEP_INLINE ThreadLanes(int first, int end)
      : column(first + static_cast<int>(threadIdx.x % kThreads)), active(column < end) {}

  static LOCKSTEP_INLINE float sum(float x) {
    static_assert(kColumns == kLanes, "the order of a sum is that of 16 lanes");
    LOCKSTEP_UNROLL
    for (int gap = kLanes / 2; gap > 0; gap /= 2) x = x + from_neighbour<kThreads>(x, gap);
    return x;
  }
  static LOCKSTEP_INLINE float swap_pairs(float x) { return from_neighbour<kThreads>(x, 1); }

  LOCKSTEP_INLINE bool is_first() const { return column < kColumns; }
  LOCKSTEP_INLINE void expect(const float* /*row*/) const {}
  LOCKSTEP_INLINE void load_ahead(const float* /*row*/) const {}
  LOCKSTEP_INLINE float load(const float* row) const { return active ? row[column] : 0.0F; }
  LOCKSTEP_INLINE float load_if(bool wanted, const float* row) const {
    return wanted && active ? row[column] : 0.0F;
  }
  LOCKSTEP_INLINE void store(float* row, float value) const {
    if (active) row[column] = value;
  }
  LOCKSTEP_INLINE float load(const Bf16* row) const { return load_if(true, row); }
  LOCKSTEP_INLINE float load_if(bool wanted, const Bf16* row) const {
    return to_float(wanted && active ? row[column] : Bf16{});
  }
  LOCKSTEP_INLINE void store(Bf16* row, float value) const {
    if (active) row[column] = to_bf16(value);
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

  /// Up to this capacity, `width` must equal it.
  static constexpr int kMostUnrolled = 32;

  template <int kCapacity>
  LOCKSTEP_INLINE void load_transposed(Rows rows, int width, float (&out)[kCapacity]) const {
    const float* from = rows[column];
    if (kCapacity <= kMostUnrolled && kCapacity % 4 == 0 && in_quads(rows)) {
      LOCKSTEP_UNROLL
      for (int d = 0; d + 3 < kCapacity; d += 4) {
        const float4 quad = active ? quad_at(from + d) : float4{};
        out[d] = quad.x;
        out[d + 1] = quad.y;
        out[d + 2] = quad.z;
        out[d + 3] = quad.w;
      }
      return;
    }
    LOCKSTEP_UNROLL
    for (int d = 0; d < (kCapacity <= kMostUnrolled ? kCapacity : width); ++d) {
      out[d] = active ? from[d] : 0.0F;
    }
  }
  template <int kCapacity>
  LOCKSTEP_INLINE void store_transposed(Rows rows, int width, const float (&in)[kCapacity]) const {
    if (!active) return;
    float* to = rows[column];
    if (kCapacity <= kMostUnrolled && kCapacity % 4 == 0 && in_quads(rows)) {
      LOCKSTEP_UNROLL
      for (int d = 0; d + 3 < kCapacity; d += 4) {
        quad_at(to + d) = {in[d], in[d + 1], in[d + 2], in[d + 3]};
      }
      return;
    }
    LOCKSTEP_UNROLL
    for (int d = 0; d < (kCapacity <= kMostUnrolled ? kCapacity : width); ++d) to[d] = in[d];
  }
};

/// Four floats in each of four threads: a quarter of the instructions that are not arithmetic, and
/// four times the bytes under way, which a wide stage needs to keep the memory busy. Rows must be
/// whole quads; `Recorder` sends other stages to the narrow kernel.
struct QuadLanes {
  using Vec = Quad;
  static constexpr int kThreads = 4;
  static constexpr int kColumns = kLanes;

  int column;  // this thread's first
  bool active;

  LOCKSTEP_INLINE QuadLanes(int first, int end)
      : column(first + static_cast<int>(threadIdx.x % kThreads * 4)), active(column < end) {}

  static LOCKSTEP_INLINE float sum(Quad x) {
    LOCKSTEP_UNROLL
    for (int gap = 2; gap > 0; gap /= 2) {
      x = x + Quad::of([gap](float lane) { return from_neighbour<kThreads>(lane, gap); }, x);
    }
    return (x.at.x + x.at.z) + (x.at.y + x.at.w);
  }
  static LOCKSTEP_INLINE Quad swap_pairs(Quad x) { return float4{x.at.y, x.at.x, x.at.w, x.at.z}; }

  LOCKSTEP_INLINE bool is_first() const { return column < kColumns; }
  LOCKSTEP_INLINE void expect(const float* /*row*/) const {}
  /// A hint for these kernels alone, as `expect` is for a CPU.
  LOCKSTEP_INLINE void load_ahead(const float* row) const {
    if (active) asm volatile("prefetch.L1 [%0];" ::"l"(row + column));
  }
  LOCKSTEP_INLINE Quad load(const float* row) const { return load_if(true, row); }
  LOCKSTEP_INLINE Quad load_if(bool wanted, const float* row) const {
    return wanted && active ? quad_at(row + column) : float4{};
  }
  LOCKSTEP_INLINE void store(float* row, Quad value) const {
    if (active) quad_at(row + column) = value.at;
  }
  /// Widened only where it is used, so that nothing waits for the load until then.
  struct Halves {
    uint2 pairs;

    LOCKSTEP_INLINE operator Quad() const {
      return float4{float_of(pairs.x << 16), float_of(pairs.x & 0xFFFF0000U),
                    float_of(pairs.y << 16), float_of(pairs.y & 0xFFFF0000U)};
    }
  };
  LOCKSTEP_INLINE Halves load(const Bf16* row) const { return load_if(true, row); }
  LOCKSTEP_INLINE Halves load_if(bool wanted, const Bf16* row) const {
    return {wanted && active ? *reinterpret_cast<const uint2*>(row + column) : uint2{}};
  }
  LOCKSTEP_INLINE void store(Bf16* row, Quad value) const {
    const uint2 pairs{bf16_pair(value.at.x, value.at.y), bf16_pair(value.at.z, value.at.w)};
    if (active) *reinterpret_cast<uint2*>(row + column) = pairs;
  }
  LOCKSTEP_INLINE Quad keep(Quad value) const { return active ? value : 0.0F; }
  LOCKSTEP_INLINE Quad sum_rows(Rows rows, int row_count) const {
    Quad sum = 0.0F;
    LOCKSTEP_PIPELINE
    for (int row = 0; row < row_count; ++row) sum = sum + load(rows.at(row));
    return sum;
  }
};

}  // namespace lockstep::kernels::cuda
