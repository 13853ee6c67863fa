#pragma once

#include "kernels/math/elementary.h"
#include "lockstep/activation.h"

namespace lockstep::kernels {

template <class V>
struct ValueAndSlope {
  V value;
  V slope;
};

template <class V>
LOCKSTEP_INLINE ValueAndSlope<V> activate(Activation kind, V x) {
  const V zero = 0.0F;
  const V one = 1.0F;
  switch (kind) {
    case Activation::kRelu:
      return {where_less(x, zero, zero, x), where_less(zero, x, one, zero)};
    case Activation::kGelu: {
      const auto normal = gaussian(x);
      return {x * normal.cdf, mul_add(x, normal.density, normal.cdf)};
    }
    case Activation::kSilu: {
      const V s = sigmoid(x);
      const V value = x * s;
      return {value, mul_add(value, one - s, s)};
    }
    case Activation::kSigmoid: {
      const V s = sigmoid(x);
      return {s, s * (one - s)};
    }
    case Activation::kOneMinusSigmoid: {
      const V s = sigmoid(-x);
      return {s, s * (s - one)};
    }
    case Activation::kSoftplus: {
      const V e = exp(-magnitude(x));
      return {where_less(x, zero, zero, x) + log1p_unit(e),
              where_less(x, zero, e, one) / (e + one)};
    }
    case Activation::kTanh: {
      const V t = tanh(x);
      return {t, mul_add(-t, t, one)};
    }
    case Activation::kExp: {
      const V e = exp(x);
      return {e, e};
    }
    case Activation::kDecayRate: {
      const V floor = 1e-4F;
      const V below = one / (one + magnitude(x));
      const V f = where_less(x, zero, below, one + x);
      return {where_less(f, floor, floor, f),
              where_less(f, floor, zero, where_less(x, zero, below * below, one))};
    }
    case Activation::kIdentity:
      break;
  }
  return {x, one};
}

}  // namespace lockstep::kernels
