#pragma once

// The flat, unrounded figures of a model or a run. The JSON and CSV reports share them, so a key of
// one is a column of the other.

#include <cstdint>
#include <string>
#include <vector>

#include "report/row.h"
#include "report/terms.h"

namespace lockstep::report {

inline Field count_field(const char* key, std::optional<int64_t> count) {
  return count ? Field{key, *count} : Field{key, {}};
}

/// Null where nothing failed.
Field cause_field(Cause cause);

/// Which card ran, and when. Each key follows `prefix`.
std::vector<Field> card_fields(const RunRecord& run, const std::string& prefix = "");

/// The keys depend on the comparison's mode alone.
std::vector<Field> model_fields(const Comparison& comparison, const ModelOutcome& model);
std::vector<Field> run_fields(const Comparison& comparison, size_t run);
std::vector<Field> speed_fields(const std::optional<SpeedRatio>& speed);

}  // namespace lockstep::report
