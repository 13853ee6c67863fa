#pragma once

// Elementary functions in float32 with the same bits on every device. `V` is float or a vector.
// The coefficients are minimax fits; tests/kernels/elementary_test.cpp bounds each worst error.

#include "kernels/math/portable.h"

namespace lockstep::kernels {

inline constexpr float kInfinity = __builtin_huge_valf();
inline constexpr float kPi = 3.14159274F;

/// Adding this to |x| < 2²² rounds x to an integer, held in the low bits of the sum.
inline constexpr float kRoundingShift = 12582912.0F;

/// Horner's rule, highest power first.
template <class V, class... Rest>
LOCKSTEP_INLINE V polynomial(V x, float leading, Rest... rest) {
  V sum = leading;
  ((sum = mul_add(sum, x, rest)), ...);
  return sum;
}

template <class V>
LOCKSTEP_INLINE V magnitude(V x) {
  return where_less(x, V(0.0F), -x, x);
}

/// scale·(1 + excess) + addend = eˣ + addend. eˣ counts as 0 below e⁻⁸⁷, which keeps slow
/// subnormals out, and as infinite above e^88.3, where the scale leaves float32.
template <class V>
LOCKSTEP_INLINE V exp_plus(V x, float addend) {
  constexpr float kBiasedShift = kRoundingShift + 127.0F;
  const V shifted = mul_add(x, 1.44269502F, kBiasedShift);
  const V n = shifted - kBiasedShift;
  const V r = mul_add(n, 1.90465421e-9F, mul_add(n, -0.693147182F, x));  // x − n·ln 2
  const V tail = polynomial(r, 0.00139464787F, 0.00836660154F, 0.0416662805F, 0.166665435F, 0.5F);
  const V excess = mul_add(tail, r * r, r);
  const V scale = low_bits_as_exponent(shifted);
  const V value = mul_add(excess, scale, addend == 0.0F ? scale : scale + addend);
  return where_less(x, V(-87.0F), V(addend), where_less(V(88.3F), x, V(kInfinity), value));
}

template <class V>
LOCKSTEP_INLINE V exp(V x) {
  return exp_plus(x, 0.0F);
}

template <class V>
LOCKSTEP_INLINE V expm1(V x) {
  return exp_plus(x, -1.0F);
}

/// 2ˣ for x ≤ 0, within 1.1e-4 of itself, which is enough for a bf16. It is exact at whole x, and
/// 0 from −127 down.
template <class V>
LOCKSTEP_INLINE V rough_exp2(V x) {
  constexpr float kBiasedShift = kRoundingShift + 127.0F;
  const V bounded = where_less(x, V(-127.0F), V(-127.0F), x);
  const V shifted = bounded + kBiasedShift;
  return polynomial(bounded - (shifted - kBiasedShift), 0.0550089F, 0.242211F, 0.6932829F, 1.0F) *
         low_bits_as_exponent(shifted);
}

/// log(1 + x) for x in [0, 1], as 2·atanh(x / (2 + x)).
template <class V>
LOCKSTEP_INLINE V log1p_unit(V x) {
  const V s = x / (x + 2.0F);
  const V z = s * s;
  const V tail =
      polynomial(z, 0.121504694F, 0.107138284F, 0.143084422F, 0.199994385F, 0.333333373F);
  return mul_add(tail * z, s, s) * 2.0F;
}

/// For finite x from 1 up.
LOCKSTEP_INLINE float log_from_one(float x) {
  const auto exponent = static_cast<float>(static_cast<int>(bits_of(power_below(x)) >> 23) - 127);
  return mul_add(exponent, 0.693147182F, log1p_unit(x / power_below(x) - 1.0F));
}

template <class V>
LOCKSTEP_INLINE V sigmoid(V x) {
  return V(1.0F) / (exp(-x) + 1.0F);
}

template <class V>
LOCKSTEP_INLINE V tanh(V x) {
  const V e = expm1(magnitude(x) * -2.0F);
  const V negative = e / (e + 2.0F);
  return where_less(x, V(0.0F), negative, -negative);
}

template <class V>
struct Gaussian {
  V cdf;  // (1 + erf(x/√2)) / 2
  V density;
};

template <class V>
LOCKSTEP_INLINE Gaussian<V> gaussian(V x) {
  const V bell = exp(x * x * -0.5F);
  const V t = V(1.0F) / mul_add(magnitude(x), 0.3125F, 1.0F);
  const V tail = bell * t *
                 polynomial(t, -0.00738821039F, 0.0700274631F, -0.204685166F, 0.215575323F,
                            -0.053749837F, 0.125096351F, 0.104986332F, 0.125507742F, 0.124630056F);
  return {where_less(x, V(0.0F), tail, V(1.0F) - tail), bell * 0.398942292F};
}

template <class V>
struct SinCos {
  V sin;
  V cos;
};

/// Accurate for |x| up to 10⁵. Infinity gives NaN.
template <class V>
LOCKSTEP_INLINE SinCos<V> sincos(V x) {
  const V n = mul_add(x, 0.636619747F, kRoundingShift) - kRoundingShift;
  const V r =  // x − n·π/2
      mul_add(n, 1.71512451e-15F, mul_add(n, 4.37113883e-8F, mul_add(n, -1.57079637F, x)));
  const V z = r * r;
  const V s = mul_add(polynomial(z, -0.000195052387F, 0.00833209045F, -0.166666538F) * z, r, r);
  const V c = polynomial(z, 2.43751438e-5F, -0.00138866017F, 0.0416666195F, -0.5F, 1.0F);
  // n mod 4, in −2…2, gives the sine and cosine of n quarter turns without a branch.
  const V quarter = mul_add(mul_add(n, 0.25F, kRoundingShift) - kRoundingShift, -4.0F, n);
  const V turn_cos = V(1.0F) - magnitude(quarter);
  const V turn_sin = quarter * (turn_cos + 1.0F);
  return {mul_add(s, turn_cos, c * turn_sin), mul_add(c, turn_cos, -(s * turn_sin))};
}

}  // namespace lockstep::kernels
