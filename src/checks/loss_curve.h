#pragma once

// Figures of loss curves. Steps count from 0.

#include <cstdint>
#include <optional>
#include <span>

#include "lockstep/results.h"

namespace lockstep::checks {

using Losses = std::span<const double>;

/// |a - b| over the larger magnitude. Zero if they are equal, NaN if either is.
double relative_difference(double a, double b);

/// The first step that both have at which they are not within `tolerance`, relative.
std::optional<int64_t> first_step_beyond(Losses left, Losses right, double tolerance);

/// The mean of the last tenth. NaN if there are no losses.
double late_mean(Losses losses);

struct CurveSummary {
  double final = kNotMeasured;
  double best = kNotMeasured;
  std::optional<int64_t> step_at_90_percent;  // of the way from the first loss to the best
  double late_spread = kNotMeasured;          // standard deviation of the last tenth
};

CurveSummary summarize_curve(Losses losses);

}  // namespace lockstep::checks
