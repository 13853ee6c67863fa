#include "compare/speed.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/statistics.h"

namespace lockstep::compare {
namespace {

bool is_positive(double value) {
  return std::isfinite(value) && value > 0;
}

Interval widened(const Interval& interval, double factor) {
  return {interval.value, interval.low / factor, interval.high * factor};
}

double noise_of(const Manifest& run) {
  if (run.device.starts_with("cuda") && run.graph.value_or(true) && !run.kind().checks_health) {
    return kGraphProcessNoise;
  }
  return run.device == "cpu" ? kCpuProcessNoise : kGpuProcessNoise;
}

Interval mean_interval(const std::vector<SpeedRatio>& ratios, Interval SpeedRatio::*interval) {
  const auto mean_of = [&](double Interval::*bound) {
    return geometric_mean(ratios, [&](const SpeedRatio& ratio) { return ratio.*interval.*bound; });
  };
  return {mean_of(&Interval::value), mean_of(&Interval::low), mean_of(&Interval::high)};
}

std::optional<std::string> slowdown_in(const Interval& ratio, double percent,
                                       std::string_view what) {
  if (ratio.high * (1 + percent / 100) >= 1) {
    return std::nullopt;
  }
  return fmt::format("{} {:.0f}% longer, and at least {:.0f}% allowing for noise", what,
                     100 * (1 / ratio.value - 1), 100 * (1 / ratio.high - 1));
}

}  // namespace

bool is_timed(const Subject& subject) {
  return is_positive(subject.item.rate.overall) && subject.run.machine.other_processes == 0;
}

std::optional<SpeedRatio> compare_speed(const Subject& left, const Subject& right,
                                        std::optional<double> noise_percent) {
  const Rate &a = left.item.rate, &b = right.item.rate;
  const double loop = b.overall / a.overall;
  if (!is_timed(left) || !is_timed(right) || !is_positive(loop)) return std::nullopt;
  const double noise =
      noise_percent ? 1 + *noise_percent / 100 : std::max(noise_of(left.run), noise_of(right.run));
  const Interval whole_loop = widened({loop, loop, loop}, std::max(kSingleTimingNoise, noise));
  if (!is_positive(a.low) || !is_positive(b.low)) {
    return SpeedRatio{left.item.name, a.unit,     a.overall, b.overall,
                      whole_loop,     whole_loop, false,     noise};
  }
  const Interval within_process = {b.typical / a.typical, b.low / a.high, b.high / a.low};
  return SpeedRatio{left.item.name, a.unit, a.typical, b.typical, widened(within_process, noise),
                    whole_loop,     true,   noise};
}

SpeedRatio mean_speed(const std::vector<SpeedRatio>& ratios) {
  SpeedRatio mean;
  mean.left_rate = geometric_mean(ratios, &SpeedRatio::left_rate);
  mean.right_rate = geometric_mean(ratios, &SpeedRatio::right_rate);
  mean.typical = mean_interval(ratios, &SpeedRatio::typical);
  mean.whole_loop = mean_interval(ratios, &SpeedRatio::whole_loop);
  mean.unit = ratios[0].unit;
  mean.sampled = true;
  for (const SpeedRatio& ratio : ratios) {
    mean.sampled = mean.sampled && ratio.sampled;
    if (ratio.unit != mean.unit) mean.unit.clear();
  }
  return mean;
}

std::string_view reading_of(const Interval& ratio) {
  if (ratio.low > 1) {
    return "faster";
  }
  return ratio.high < 1 ? "slower" : "within noise";
}

std::optional<std::string> slowdown_of(const std::vector<SpeedRatio>& ratios, double percent,
                                       bool of_each) {
  const SpeedRatio mean = mean_speed(ratios);
  auto reason = slowdown_in(mean.typical, percent, "on average its work takes");
  if (!reason) reason = slowdown_in(mean.whole_loop, percent, "with its stalls, its work takes");
  // Each item is one more chance of a false alarm, so a single one gets the allowance twice.
  for (const SpeedRatio& ratio : ratios) {
    if (reason || !of_each) break;
    reason = slowdown_in(widened(ratio.typical, ratio.noise), percent, ratio.item + " takes");
  }
  return reason;
}

Gate gate_for(const std::vector<SpeedRatio>& ratios, double percent, bool of_each) {
  const auto trips_at = [&](const Interval& ratio) {
    return (100 + percent) * ratio.high / ratio.value - 100;
  };
  const SpeedRatio mean = mean_speed(ratios);
  Gate gate = {percent, trips_at(mean.typical), kNotMeasured, trips_at(mean.whole_loop)};
  for (const SpeedRatio& ratio : ratios) {
    if (of_each)
      gate.one_model = std::fmax(gate.one_model, trips_at(widened(ratio.typical, ratio.noise)));
  }
  return gate;
}

}  // namespace lockstep::compare
