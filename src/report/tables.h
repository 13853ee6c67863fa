#pragma once

// The tables of a document, for a scorecard, a pair or a fleet.

#include "report/document.h"
#include "report/terms.h"

namespace lockstep::report {

Section results_section(const Comparison& comparison);
Section history_section(const Comparison& comparison);
Section speed_section(const Comparison& comparison);
Section setup_section(const Comparison& comparison);

}  // namespace lockstep::report
