#pragma once

// Functions in double for the host: starting weights, batches and the schedule. libm's last bit
// differs between systems; these use only + − × ÷, and are good to a few units in the last place.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace lockstep::portable {
namespace detail {

/// Σ term(k)·xᵏ for k below kTerms.
template <int kTerms, double (*kTerm)(int)>
inline double series(double x) {
  static constexpr auto kCoefficients = [] {
    std::array<double, kTerms> all{};
    for (int k = 0; k < kTerms; ++k) all[k] = kTerm(k);
    return all;
  }();
  double sum = kCoefficients[kTerms - 1];
#pragma GCC unroll 16
  for (int k = kTerms - 2; k >= 0; --k) sum = sum * x + kCoefficients[k];
  return sum;
}

constexpr double exp_term(int k) {
  double factorial = 1;
  for (int i = 2; i <= k; ++i) factorial *= i;
  return 1 / factorial;
}
constexpr double cos_term(int k) {
  return exp_term(2 * k);
}
constexpr double sin_term(int k) {
  return exp_term(2 * k + 1);
}
constexpr double atanh_term(int k) {
  return 1.0 / (2 * k + 1);
}

inline double nearest_integer(double x) {
  return (x + 0x1.8p52) - 0x1.8p52;
}

}  // namespace detail

inline double exp(double x) {
  if (!(std::abs(x) < 700)) return x < 0 ? 0 : x * HUGE_VAL;
  const double n = detail::nearest_integer(x * std::numbers::log2e);
  const double r = (x - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;  // x − n·ln 2
  return std::ldexp(detail::series<15, detail::exp_term>(r), static_cast<int>(n));
}

/// For positive, normal x.
inline double log(double x) {
  // x = m·2ⁿ, with m from √½ to √2.
  constexpr auto kRootHalf = std::bit_cast<int64_t>(std::numbers::sqrt2 / 2);
  const int64_t n = (std::bit_cast<int64_t>(x) - kRootHalf) >> 52;
  const auto m = std::bit_cast<double>(std::bit_cast<int64_t>(x) - n * (int64_t{1} << 52));
  const double s = (m - 1) / (m + 1);
  return static_cast<double>(n) * std::numbers::ln2 +
         2 * s * detail::series<11, detail::atanh_term>(s * s);
}

struct CirclePoint {
  double cos;
  double sin;
};

/// The cosine and sine of 2π·turns.
inline CirclePoint circle(double turns) {
  const double quarter = detail::nearest_integer(4 * turns);
  const double r = (turns - quarter / 4) * (2 * std::numbers::pi);
  const double c = detail::series<9, detail::cos_term>(-r * r);
  const double s = r * detail::series<9, detail::sin_term>(-r * r);
  const double wrapped = quarter - 4 * detail::nearest_integer(quarter / 4);  // −2 to 2
  const double turn_cos = 1 - std::abs(wrapped);
  const double turn_sin = wrapped * (turn_cos + 1);
  return {c * turn_cos - s * turn_sin, s * turn_cos + c * turn_sin};
}

/// baseⁿ by squaring.
inline double power(double base, int64_t n) {
  double result = 1;
  for (; n > 0; n /= 2, base *= base) {
    if (n % 2 == 1) result *= base;
  }
  return result;
}

}  // namespace lockstep::portable
