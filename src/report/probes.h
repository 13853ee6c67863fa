#pragma once

// The tables that take the place of the models' and their speeds' when the runs are diagnoses.

#include "report/document.h"

namespace lockstep::report {

/// A row a probe.
Section probes_section(const Comparison& comparison);

/// A row a GPU, the hottest first.
Section sensors_section(const Comparison& comparison);

Section hot_section(const Comparison& comparison);

/// A sentence for each probe that some runs skipped.
std::vector<std::string> skip_notes(const Comparison& comparison);

}  // namespace lockstep::report
