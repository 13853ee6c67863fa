#pragma once

// Sixteen floats, as one, two or four registers. `Isa` names the register type (`Native`, and
// `Bits` for its unsigned twin) and supplies what the compiler's vector operators lack.

#include "kernels/tile.h"

namespace lockstep::kernels::cpu {

template <class Isa>
struct Vec {
  using Native = typename Isa::Native;
  static constexpr int kWidth = sizeof(Native) / sizeof(float);
  static constexpr int kParts = kLanes / kWidth;

  Native part[kParts];

  Vec() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix vectors and scalars
  LOCKSTEP_INLINE Vec(float x) {
    LOCKSTEP_UNROLL
    for (Native& each : part) each = x - Native{};
  }

  template <class F>
  static LOCKSTEP_INLINE Vec from(F f) {
    Vec result;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kParts; ++i) result.part[i] = f(i);
    return result;
  }

  friend LOCKSTEP_INLINE Vec operator+(Vec a, Vec b) {
    return from([&](int i) { return a.part[i] + b.part[i]; });
  }
  friend LOCKSTEP_INLINE Vec operator-(Vec a, Vec b) {
    return from([&](int i) { return a.part[i] - b.part[i]; });
  }
  friend LOCKSTEP_INLINE Vec operator*(Vec a, Vec b) {
    return from([&](int i) { return a.part[i] * b.part[i]; });
  }
  friend LOCKSTEP_INLINE Vec operator/(Vec a, Vec b) {
    return from([&](int i) { return a.part[i] / b.part[i]; });
  }
  friend LOCKSTEP_INLINE Vec operator-(Vec a) {
    return from([&](int i) { return -a.part[i]; });
  }
  friend LOCKSTEP_INLINE Vec fused_multiply_add(Vec a, Vec b, Vec c) {
    return from([&](int i) { return Isa::fma(a.part[i], b.part[i], c.part[i]); });
  }
  friend LOCKSTEP_INLINE Vec square_root(Vec a) {
    return from([&](int i) { return Isa::sqrt(a.part[i]); });
  }
  friend LOCKSTEP_INLINE Vec where_less(Vec a, Vec b, Vec then, Vec otherwise) {
    return from([&](int i) { return a.part[i] < b.part[i] ? then.part[i] : otherwise.part[i]; });
  }
  friend LOCKSTEP_INLINE Vec low_bits_as_exponent(Vec a) {
    return from([&](int i) {
      return __builtin_bit_cast(Native, __builtin_bit_cast(typename Isa::Bits, a.part[i]) << 23);
    });
  }

  LOCKSTEP_INLINE float sum() const {
    if constexpr (kParts == 1) {
      return Isa::sum(part[0]);
    } else if constexpr (kParts == 2) {
      return Isa::sum(part[0] + part[1]);
    } else {
      return Isa::sum((part[0] + part[2]) + (part[1] + part[3]));
    }
  }
};

/// Columns `first` to `first + count` of whatever row they are applied to. Other lanes read zeros
/// and write nothing.
template <class Isa>
struct Lanes {
  using Vector = Vec<Isa>;
  int first;
  int count;

  LOCKSTEP_INLINE bool is_first() const { return first == 0; }
  LOCKSTEP_INLINE Vector load(const float* row) const {
    return Vector::from([&](int i) {
      return Isa::load(row + first + i * Vector::kWidth, count - i * Vector::kWidth);
    });
  }
  LOCKSTEP_INLINE Vector load_if(bool wanted, const float* row) const {
    return wanted ? load(row) : Vector(0.0F);
  }
  LOCKSTEP_INLINE void store(float* row, Vector value) const {
    LOCKSTEP_UNROLL
    for (int i = 0; i < Vector::kParts; ++i) {
      Isa::store(row + first + i * Vector::kWidth, count - i * Vector::kWidth, value.part[i]);
    }
  }
  /// Starts to fetch what a later item will read or write.
  LOCKSTEP_INLINE void expect(const float* row) const { __builtin_prefetch(row + first); }
  LOCKSTEP_INLINE void load_ahead(const float* /*row*/) const {}
  /// For whole lanes from 0: 64 aligned floats, dealt to the vectors in an order of the device's.
  LOCKSTEP_INLINE void load_four(const float* from, Vector (&out)[4]) const {
    LOCKSTEP_UNROLL
    for (int i = 0; i < 4; ++i) out[i] = load(from + i * kLanes);
  }
  LOCKSTEP_INLINE void store_four(float* to, const Vector (&in)[4]) const {
    LOCKSTEP_UNROLL
    for (int i = 0; i < 4; ++i) store(to + i * kLanes, in[i]);
  }
  /// Zeroes the other lanes.
  LOCKSTEP_INLINE Vector keep(Vector value) const {
    static constexpr float kIndex[kLanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return where_less(Lanes{0, kLanes}.load(kIndex), static_cast<float>(count), value, 0.0F);
  }

  LOCKSTEP_INLINE Vector sum_rows(Rows rows, int row_count) const {
    Vector sum = 0.0F;
    for (int row = 0; row < row_count; ++row) sum = sum + load(rows.at(row));
    return sum;
  }
  LOCKSTEP_INLINE Vector sum_products(Rows a, Rows b, int row_count) const {
    Vector sum = 0.0F;
    for (int row = 0; row < row_count; ++row) sum = mul_add(load(a[row]), load(b[row]), sum);
    return sum;
  }

  /// With the lanes standing for rows: out[d] is column d, up to `width`.
  template <int kCapacity>
  LOCKSTEP_INLINE void load_transposed(Rows rows, int width, Vector (&out)[kCapacity]) const {
    alignas(64) float columns[kCapacity][kLanes];
    for (int lane = 0; lane < count; ++lane) {
      LOCKSTEP_UNROLL
      for (int d = 0; d < width; ++d) columns[d][lane] = rows[first + lane][d];
    }
    LOCKSTEP_UNROLL
    for (int d = 0; d < width; ++d) out[d] = Lanes{0, count}.load(columns[d]);
  }
  template <int kCapacity>
  LOCKSTEP_INLINE void store_transposed(Rows rows, int width, const Vector (&in)[kCapacity]) const {
    alignas(64) float columns[kCapacity][kLanes];
    LOCKSTEP_UNROLL
    for (int d = 0; d < width; ++d) Lanes{0, kLanes}.store(columns[d], in[d]);
    for (int lane = 0; lane < count; ++lane) {
      LOCKSTEP_UNROLL
      for (int d = 0; d < width; ++d) rows[first + lane][d] = columns[d][lane];
    }
  }
};

}  // namespace lockstep::kernels::cpu
