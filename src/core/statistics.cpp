#include "core/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kTailProbability = 0.025;

double quantile(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

/// The largest k for which the k-th smallest of n samples exceeds the true median with at most the
/// tail probability; 0 if there is none. The count of samples below the median is Binomial(n, 1/2).
size_t interval_rank(size_t n) {
  double log_mass = -static_cast<double>(n) * std::log(2.0);  // 2^-n itself would underflow
  double tail = std::exp(log_mass);
  size_t rank = 0;
  while (tail <= kTailProbability) {
    log_mass += std::log(static_cast<double>(n - rank) / static_cast<double>(rank + 1));
    tail += std::exp(log_mass);
    ++rank;
  }
  return rank;
}

}  // namespace

MedianEstimate estimate_median(std::vector<double> samples) {
  const auto is_finite = [](double sample) { return std::isfinite(sample); };
  if (samples.empty() || !std::all_of(samples.begin(), samples.end(), is_finite)) {
    return {kNaN, kNaN, kNaN, kNaN};
  }
  std::sort(samples.begin(), samples.end());
  const double median = quantile(samples, 0.5);
  const double spread = (quantile(samples, 0.75) - quantile(samples, 0.25)) / median;
  const size_t rank = interval_rank(samples.size());
  if (rank == 0) {
    return {median, kNaN, kNaN, spread};
  }
  return {median, samples[rank - 1], samples[samples.size() - rank], spread};
}

bool StoppingRule::done(const std::vector<double>& samples, double elapsed_seconds) const {
  if (!samples.empty() && elapsed_seconds >= max_seconds) {
    return true;
  }
  if (samples.size() < min_samples) {
    return false;
  }
  const MedianEstimate estimate = estimate_median(samples);
  return estimate.high - estimate.low <= max_relative_width * estimate.median;
}

}  // namespace lockstep
