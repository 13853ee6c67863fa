#pragma once

// The flat, unrounded figures of a model or a run. The JSON and CSV reports share them, so a key of
// one is a column of the other.

#include <cstdint>
#include <string>
#include <vector>

#include "compare/comparison.h"
#include "report/row.h"

namespace lockstep::report {

inline Field count_field(const char* key, std::optional<int64_t> count) {
  return count ? Field{key, *count} : Field{key, {}};
}

/// The keys depend on the comparison's mode alone.
std::vector<Field> model_fields(const compare::Comparison& comparison,
                                const compare::ModelOutcome& model);
std::vector<Field> run_fields(const compare::Comparison& comparison, size_t run);
std::vector<Field> speed_fields(const std::optional<compare::SpeedRatio>& speed);

}  // namespace lockstep::report
