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

double noise_of(const RunRecord& run) {
  if (run.device.starts_with("cuda") && run.graph.value_or(true) && !run.diagnosis) {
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

std::optional<std::string> slowdown_of(const Interval& ratio, double percent,
                                       std::string_view what) {
  if (ratio.high * (1 + percent / 100) >= 1) {
    return std::nullopt;
  }
  return fmt::format("{} {:.0f}% longer, and at least {:.0f}% allowing for noise", what,
                     100 * (1 / ratio.value - 1), 100 * (1 / ratio.high - 1));
}

}  // namespace

Interval step_rate(const ModelRecord& model) {
  if (model.speed && is_positive(model.speed->median_low) &&
      model.speed->median_low <= model.speed->median &&
      model.speed->median <= model.speed->median_high && is_positive(model.speed->median_high)) {
    return {1 / model.speed->median, 1 / model.speed->median_high, 1 / model.speed->median_low};
  }
  return {is_positive(model.steps_per_second) ? model.steps_per_second : kNotMeasured};
}

double process_noise(const RunRecord& left, const RunRecord& right, std::optional<double> percent) {
  if (percent) {
    return 1 + *percent / 100;
  }
  return std::max(noise_of(left), noise_of(right));
}

std::optional<SpeedRatio> compare_speed(const ModelRecord& left, const ModelRecord& right,
                                        double noise) {
  const double loop = right.steps_per_second / left.steps_per_second;
  if (!is_positive(left.steps_per_second) || !is_positive(loop)) {
    return std::nullopt;
  }
  const Interval whole_loop = widened({loop, loop, loop}, std::max(kSingleTimingNoise, noise));
  const Interval a = step_rate(left);
  const Interval b = step_rate(right);
  if (!is_positive(a.low) || !is_positive(b.low)) {
    return SpeedRatio{
        left.name, left.steps_per_second, right.steps_per_second, whole_loop, whole_loop, false,
        noise};
  }
  const Interval within_process = {b.value / a.value, b.low / a.high, b.high / a.low};
  return SpeedRatio{left.name,  a.value, b.value, widened(within_process, noise),
                    whole_loop, true,    noise};
}

SpeedRatio mean_speed(const std::vector<SpeedRatio>& ratios) {
  SpeedRatio mean;
  mean.left_rate = geometric_mean(ratios, &SpeedRatio::left_rate);
  mean.right_rate = geometric_mean(ratios, &SpeedRatio::right_rate);
  mean.typical = mean_interval(ratios, &SpeedRatio::typical);
  mean.whole_loop = mean_interval(ratios, &SpeedRatio::whole_loop);
  mean.sampled = true;
  for (const SpeedRatio& ratio : ratios) {
    mean.sampled = mean.sampled && ratio.sampled;
  }
  return mean;
}

std::string_view reading_of(const Interval& ratio) {
  if (ratio.low > 1) {
    return "faster";
  }
  return ratio.high < 1 ? "slower" : "within noise";
}

std::optional<std::string> mean_slowdown(const SpeedRatio& mean, double percent) {
  if (auto reason = slowdown_of(mean.typical, percent, "on average a step takes")) {
    return reason;
  }
  return slowdown_of(mean.whole_loop, percent, "on average the whole training loop takes");
}

std::optional<std::string> any_slowdown(const std::vector<SpeedRatio>& ratios, double percent) {
  if (auto reason = mean_slowdown(mean_speed(ratios), percent)) {
    return reason;
  }
  // Each model is one more chance of a false alarm, so a single one gets the allowance twice.
  for (const SpeedRatio& ratio : ratios) {
    if (auto reason = slowdown_of(widened(ratio.typical, ratio.noise), percent,
                                  "a step of " + ratio.model + " takes")) {
      return reason;
    }
  }
  return std::nullopt;
}

Gate gate_for(const std::vector<SpeedRatio>& ratios, double percent) {
  const auto trips_at = [&](const Interval& ratio) {
    return (100 + percent) * ratio.high / ratio.value - 100;
  };
  const SpeedRatio mean = mean_speed(ratios);
  Gate gate = {percent, trips_at(mean.typical), kNotMeasured, trips_at(mean.whole_loop)};
  for (const SpeedRatio& ratio : ratios) {
    gate.one_model = std::fmax(gate.one_model, trips_at(widened(ratio.typical, ratio.noise)));
  }
  return gate;
}

}  // namespace lockstep::compare
