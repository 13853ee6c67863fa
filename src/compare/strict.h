#pragma once

#include <string>

#include "compare/comparison.h"

namespace lockstep::compare {

/// A finding under `--strict`, and otherwise a warning.
void add_unexplained(Comparison& comparison, const std::string& text, bool strict);

/// Adds a finding for each gap in a run's evidence that `--strict` does not let pass.
void find_gaps(Comparison& comparison);

}  // namespace lockstep::compare
