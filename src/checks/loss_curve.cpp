#include "checks/loss_curve.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep::checks {
namespace {

Losses last_tenth(Losses losses) {
  return losses.last((losses.size() + 9) / 10);
}

}  // namespace

double relative_difference(double a, double b) {
  return a == b ? 0 : std::abs(a - b) / std::max(std::abs(a), std::abs(b));
}

std::optional<int64_t> first_step_beyond(Losses left, Losses right, double tolerance) {
  for (size_t step = 0; step < std::min(left.size(), right.size()); ++step) {
    if (!(relative_difference(left[step], right[step]) <= tolerance)) {
      return step;
    }
  }
  return std::nullopt;
}

double late_mean(Losses losses) {
  const Losses late = last_tenth(losses);
  return late.empty()
             ? kNotMeasured
             : std::accumulate(late.begin(), late.end(), 0.0) / static_cast<double>(late.size());
}

CurveSummary summarize_curve(Losses losses) {
  CurveSummary summary;
  if (losses.empty()) {
    return summary;
  }
  summary.final = losses.back();
  if (!std::all_of(losses.begin(), losses.end(), [](double loss) { return std::isfinite(loss); })) {
    return summary;
  }
  summary.best = *std::min_element(losses.begin(), losses.end());
  // A loss that fell for a moment and then rose has not learnt.
  if (late_mean(losses) < (losses.front() + summary.best) / 2) {
    const double goal = summary.best + 0.1 * (losses.front() - summary.best);
    summary.step_at_90_percent =
        std::find_if(losses.begin(), losses.end(), [&](double loss) { return loss <= goal; }) -
        losses.begin();
  }
  const Losses late = last_tenth(losses);
  if (late.size() > 1) {
    const double mean = late_mean(losses);
    double squares = 0;
    for (const double loss : late) {
      squares += (loss - mean) * (loss - mean);
    }
    summary.late_spread = std::sqrt(squares / static_cast<double>(late.size() - 1));
  }
  return summary;
}

}  // namespace lockstep::checks
