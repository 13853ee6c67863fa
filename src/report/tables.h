#pragma once

// The tables of a document, for a scorecard, a pair or a fleet.

#include "compare/comparison.h"
#include "report/document.h"

namespace lockstep::report {

Section results_section(const compare::Comparison& comparison);
Section speed_section(const compare::Comparison& comparison);
Section setup_section(const compare::Comparison& comparison);

}  // namespace lockstep::report
