#pragma once

// The tables of a document, for a scorecard, a pair or a fleet.

#include "compare/comparison.h"
#include "report/document.h"

namespace lockstep {

Section results_section(const Comparison& comparison);
Section speed_section(const Comparison& comparison);
Section setup_section(const Comparison& comparison);

}  // namespace lockstep
