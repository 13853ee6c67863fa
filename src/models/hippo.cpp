#include "models/hippo.h"

#include <cmath>

namespace lockstep {
namespace {

double squared(ComplexDouble z) {
  return z.real() * z.real() + z.imag() * z.imag();
}

ComplexDouble inverse(ComplexDouble z) {
  return std::conj(z) * (1 / squared(z));
}

// With a[m] = m + ½, the rows of S·v = −iφ·v are a recurrence: v[m] = r[m]·x[m]/(a[m] − iφ) and
// x[m+1] = x[m]·(φ − i·a[m])/(φ + i·a[m]). It closes, x[state] = −x[0], where Π(φ + i·a[m]) is
// imaginary. Each factor turns that product by under a quarter, so its real part changes sign once
// for each frequency above φ.
int frequencies_above(double phi, int state) {
  ComplexDouble product = 1;
  int crossings = 0;
  for (int m = 0; m < state; ++m) {
    const ComplexDouble next = product * ComplexDouble(phi, m + 0.5);
    crossings += static_cast<int>((next.real() < 0) != (product.real() < 0));
    product = next * (1 / std::sqrt(squared(next)));
  }
  return crossings;
}

/// vᴴ·r for the unit eigenvector whose first component is real and positive.
ComplexDouble projection(double phi, int state) {
  ComplexDouble x(0.5, -phi);  // makes v[0] = 1
  ComplexDouble sum = 0;
  double norm = 0;
  for (int m = 0; m < state; ++m) {
    const double a = m + 0.5;
    const ComplexDouble v_over_r = x * inverse({a, -phi});
    sum += std::conj(v_over_r) * (2 * a);
    norm += squared(v_over_r) * (2 * a);
    x = x * ComplexDouble(phi, -a) * inverse({phi, a});
  }
  return sum * (1 / std::sqrt(norm));
}

}  // namespace

std::vector<LegsMode> legs_modes(int state) {
  std::vector<LegsMode> modes;
  for (int n = 0; n < state / 2; ++n) {
    double low = 0;
    double high = 1.0 * state * state;
    for (double middle = high / 2; low < middle && middle < high; middle = (low + high) / 2) {
      (frequencies_above(middle, state) > n ? low : high) = middle;
    }
    modes.push_back({low, projection(low, state)});
  }
  return modes;
}

std::vector<ComplexDouble> truncate_output(std::vector<ComplexDouble> c,
                                           const std::vector<ComplexDouble>& lambda,
                                           const std::vector<ComplexDouble>& p, double step,
                                           int length) {
  // The conjugate modes mirror these, so a sum over all is twice the real part of one over these.
  const auto along_p = [&](const std::vector<ComplexDouble>& row) {
    double sum = 0;
    for (size_t n = 0; n < row.size(); ++n) sum += 2 * (row[n] * p[n]).real();
    return sum;
  };
  std::vector<ComplexDouble> diagonal;  // of (2/Δ − λ)⁻¹
  std::vector<ComplexDouble> q_diagonal;
  for (size_t n = 0; n < c.size(); ++n) {
    diagonal.push_back(inverse(2 / step - lambda[n]));
    q_diagonal.push_back(std::conj(p[n]) * diagonal[n]);
  }
  const double denominator = 1 + along_p(q_diagonal);

  std::vector<ComplexDouble> row = c;
  for (int power = 0; power < length; ++power) {
    // Times (2/Δ − M)⁻¹, by the Sherman-Morrison formula, and then times 2/Δ + M.
    for (size_t n = 0; n < c.size(); ++n) row[n] *= diagonal[n];
    const double correction = along_p(row) / denominator;
    for (size_t n = 0; n < c.size(); ++n) row[n] -= q_diagonal[n] * correction;
    const double feedback = along_p(row);
    for (size_t n = 0; n < c.size(); ++n) {
      row[n] = row[n] * (2 / step + lambda[n]) - std::conj(p[n]) * feedback;
    }
  }
  for (size_t n = 0; n < c.size(); ++n) c[n] -= row[n];
  return c;
}

}  // namespace lockstep
