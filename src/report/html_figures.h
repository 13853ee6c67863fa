#pragma once

// The drawn parts of the HTML report. Each is empty where the runs hold nothing to draw.

#include <string>

#include "compare/comparison.h"

namespace lockstep::report {

std::string speed_figure(const compare::Comparison& comparison);

/// These are whole sections, with their headings.
std::string loss_figures(const compare::Comparison& comparison);
std::string loss_difference_figures(const compare::Comparison& comparison);
std::string check_figures(const compare::Comparison& comparison);

}  // namespace lockstep::report
