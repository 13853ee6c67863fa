#pragma once

// Figures that more than one report shows, and how numbers are spelt for people.

#include <cstdint>
#include <optional>
#include <string>

#include "report/terms.h"

namespace lockstep::report {

/// NaN if the run lacks the model or its losses.
double final_loss(const LoadedRun& run, const std::string& model);

/// The largest error over budget of a model's checks. NaN if it had none, or if any is NaN.
double worst_check_error(const ModelRecord& model);

/// "passed", "failed" or "none".
std::string_view check_result(const LoadedModel& model);

/// A fleet's steps per second for one model: the median, the slowest and the fastest.
Interval fleet_rates(const Comparison& comparison, const std::string& model);

/// "node7 job/rank-3", or the path alone.
std::string short_place(const LoadedRun& run);

/// Three digits or more, with an exponent only for extremes. Here and below, NaN is "-".
std::string plain_number(double value);
std::string scientific(double value);
std::string loss_text(double loss);
std::string ratio_text(double ratio);
std::string step_text(std::optional<int64_t> step);

/// "low to high", each spelt by `spell`.
std::string range_text(const Interval& interval, std::string (*spell)(double));

}  // namespace lockstep::report
