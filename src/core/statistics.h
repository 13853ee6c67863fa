#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <vector>

namespace lockstep {

struct MedianEstimate {
  double median;
  double low;  // 95% confidence interval; NaN below six samples, where none exists
  double high;
  double spread;  // interquartile range over the median
};

/// The interval is a pair of order statistics, so it assumes nothing about the distribution.
/// Everything is NaN if there is no sample or one is not finite.
MedianEstimate estimate_median(std::vector<double> samples);

/// Of `field` of each item. NaN if there is none.
template <class Item, class Field = std::identity>
double geometric_mean(const std::vector<Item>& items, Field field = {}) {
  double logs = 0;
  for (const Item& item : items) logs += std::log(std::invoke(field, item));
  return std::exp(logs / static_cast<double>(items.size()));
}

/// When to stop timing: once the median is known well enough, or time is up.
struct StoppingRule {
  size_t min_samples;
  double max_relative_width;  // of the median's interval, (high - low) / median
  double max_seconds;         // overrides the other two, once there is a sample

  bool done(const std::vector<double>& samples, double elapsed_seconds) const;
};

}  // namespace lockstep
