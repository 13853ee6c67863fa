#pragma once

#include "kernels/math/elementary.h"

namespace lockstep::kernels {

template <class V>
struct Complex {
  V re;
  V im;

  LOCKSTEP_INLINE Complex conj() const { return {re, -im}; }
  LOCKSTEP_INLINE Complex inverse() const {
    const V scale = V(1.0F) / mul_add(re, re, im * im);
    return {re * scale, -(im * scale)};
  }
  LOCKSTEP_INLINE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  LOCKSTEP_INLINE Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  LOCKSTEP_INLINE Complex operator*(V b) const { return {re * b, im * b}; }
  LOCKSTEP_INLINE Complex operator*(Complex b) const {
    return {mul_add(re, b.re, -(im * b.im)), mul_add(re, b.im, im * b.re)};
  }
};

template <class V>
LOCKSTEP_INLINE Complex<V> complex_exp(Complex<V> z) {
  const auto angle = sincos(z.im);
  return Complex<V>{angle.cos, angle.sin} * exp(z.re);
}

/// eᶻ − 1 without cancellation near 0, through cos y − 1 = −2·sin²(y/2).
template <class V>
LOCKSTEP_INLINE Complex<V> complex_expm1(Complex<V> z) {
  const auto half = sincos(z.im * 0.5F);
  const V cos_less_one = half.sin * half.sin * -2.0F;
  const V growth = expm1(z.re);
  return {mul_add(growth, cos_less_one + 1.0F, cos_less_one),
          (growth + 1.0F) * (half.sin * half.cos * 2.0F)};
}

}  // namespace lockstep::kernels
