#include "report/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/statistics.h"

namespace lockstep::report {

double final_loss(const LoadedRun& run, const std::string& model) {
  const LoadedModel* found = run.find(model);
  return found == nullptr || found->record.losses.empty() ? kNotMeasured
                                                          : found->record.losses.back();
}

double worst_check_error(const ModelRecord& model) {
  if (!model.verification || model.verification->checks.empty()) {
    return kNotMeasured;
  }
  double worst = 0;
  for (const PathCheck& check : model.verification->checks) {
    if (std::isnan(check.worst_error_over_budget)) {
      return kNotMeasured;
    }
    worst = std::max(worst, check.worst_error_over_budget);
  }
  return worst;
}

std::string_view check_result(const LoadedModel& model) {
  if (model.checked) {
    return "passed";
  }
  return model.failed_check ? "failed" : "none";
}

Interval fleet_rates(const Comparison& comparison, const std::string& model) {
  std::vector<double> rates;
  for (const LoadedRun& run : comparison.runs) {
    const LoadedModel* found = run.find(model);
    if (found != nullptr && !found->fault &&
        std::isfinite(compare::step_rate(found->record).value)) {
      rates.push_back(compare::step_rate(found->record).value);
    }
  }
  if (rates.empty()) {
    return {};
  }
  const auto [slowest, fastest] = std::minmax_element(rates.begin(), rates.end());
  return {estimate_median(rates).median, *slowest, *fastest};
}

std::string short_place(const LoadedRun& run) {
  const std::string& host = run.record.machine.host;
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
