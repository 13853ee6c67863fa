#pragma once

// Figures that more than one report shows, and how numbers are spelt for people.

#include <cstdint>
#include <optional>
#include <string>

#include "report/terms.h"

namespace lockstep::report {

/// Among the runs in which an item passed: the median rate, the slowest and the fastest.
Rate rates_of(const Comparison& comparison, const std::string& item);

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
