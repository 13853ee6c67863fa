#include "report/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/statistics.h"

namespace lockstep::report {

Rate rates_of(const Comparison& comparison, const std::string& item) {
  Rate all;
  std::vector<double> rates;
  for (const size_t run : comparison.runs_where(&LoadedRun::asked)) {
    const Item* found = comparison.runs[run].healthy(item);
    if (found == nullptr || !std::isfinite(found->rate.typical)) continue;
    all = found->rate;
    rates.push_back(all.typical);
  }
  if (rates.size() < 2) return all;
  const auto [slowest, fastest] = std::ranges::minmax(rates);
  return {all.unit, estimate_median(rates).median, slowest, fastest};
}

std::string short_place(const LoadedRun& run) {
  const std::string& host = run.manifest.machine.host;
  return (host.empty() ? "" : host + ' ') + run.path;
}

std::string plain_number(double value) {
  if (std::isnan(value)) {
    return "-";
  }
  return value >= 999.5 && value < 1e7 ? fmt::format("{:.0f}", value)
                                       : fmt::format("{:.3g}", value);
}

std::string scientific(double value) {
  if (std::isnan(value)) {
    return "-";
  }
  return value == 0 ? "0" : fmt::format("{:.2e}", value);
}

std::string loss_text(double loss) {
  const bool fits = std::abs(loss) >= 1e-3 && std::abs(loss) < 100;
  return fits ? fmt::format("{:.6f}", loss) : scientific(loss);
}

std::string ratio_text(double ratio) {
  return ratio >= 0.1 && ratio < 10 ? fmt::format("{:.2f}", ratio) : plain_number(ratio);
}

std::string step_text(std::optional<int64_t> step) {
  return step ? std::to_string(*step) : "-";
}

std::string range_text(const Interval& interval, std::string (*spell)(double)) {
  return std::isnan(interval.low) ? "-" : spell(interval.low) + " to " + spell(interval.high);
}

}  // namespace lockstep::report
