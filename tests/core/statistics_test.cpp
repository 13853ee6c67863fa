#include "core/statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace lockstep {
namespace {

std::vector<double> descending_from(size_t count) {
  std::vector<double> samples(count);
  std::iota(samples.rbegin(), samples.rend(), 1.0);
  return samples;
}

TEST(Median, UsesTheTabulatedOrderStatistics) {
  for (const auto& [count, rank] : {std::pair{6, 1}, {10, 2}, {20, 6}, {100, 40}, {10000, 4902}}) {
    const MedianEstimate estimate = estimate_median(descending_from(count));
    EXPECT_EQ(estimate.median, (count + 1) / 2.0);
    EXPECT_EQ(estimate.low, rank);
    EXPECT_EQ(estimate.high, count + 1 - rank);
  }
}

TEST(Median, ClaimsNoIntervalForFiveSamples) {
  const MedianEstimate estimate = estimate_median(descending_from(5));
  EXPECT_EQ(estimate.median, 3);
  EXPECT_DOUBLE_EQ(estimate.spread, 2.0 / 3);
  EXPECT_TRUE(std::isnan(estimate.low) && std::isnan(estimate.high));
}

TEST(Median, IsNaNWithoutUsableSamples) {
  EXPECT_TRUE(std::isnan(estimate_median({}).median));
  EXPECT_TRUE(std::isnan(estimate_median({1, std::nan(""), 2}).median));
}

TEST(Median, IntervalCoversTheMedianOfSkewedSamples) {
  std::mt19937 generator(1);
  std::exponential_distribution<double> skewed(std::log(2.0));  // its median is 1
  int covered = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<double> samples(30);
    std::generate(samples.begin(), samples.end(), [&] { return skewed(generator); });
    const MedianEstimate estimate = estimate_median(samples);
    covered += estimate.low <= 1 && 1 <= estimate.high ? 1 : 0;
  }
  EXPECT_NEAR(covered / 2000.0, 0.957, 0.015);  // exact for ranks 10 and 21 of 30
}

TEST(StoppingRule, WaitsForEnoughSamplesAndATightInterval) {
  const StoppingRule rule = {.min_samples = 10, .max_relative_width = 0.05, .max_seconds = 1};
  EXPECT_FALSE(rule.done(std::vector(9, 1.0), 0.1));
  EXPECT_TRUE(rule.done(std::vector(10, 1.0), 0.1));
  EXPECT_FALSE(rule.done(descending_from(20), 0.1));
  EXPECT_FALSE(rule.done(std::vector(10, std::nan("")), 0.1));
}

TEST(StoppingRule, StopsAtTheTimeCapOnceThereIsASample) {
  const StoppingRule rule = {.min_samples = 10, .max_relative_width = 0.05, .max_seconds = 1};
  EXPECT_TRUE(rule.done({1, 5}, 1));
  EXPECT_FALSE(rule.done({}, 1));
}

}  // namespace
}  // namespace lockstep
