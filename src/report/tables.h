#pragma once

// The tables of a document.

#include "report/actions.h"
#include "report/document.h"

namespace lockstep::report {

Section actions_section(const std::vector<Action>& actions);
Section results_section(const Comparison& comparison);
Section history_section(const Comparison& comparison);
Section speed_section(const Comparison& comparison);
/// A row a GPU, the hottest first.
Section sensors_section(const Comparison& comparison);
Section setup_section(const Comparison& comparison);

}  // namespace lockstep::report
