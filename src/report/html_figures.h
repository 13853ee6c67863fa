#pragma once

// The drawn parts of the HTML report. Each is empty where the runs hold nothing to draw.

#include <string>

#include "report/terms.h"

namespace lockstep::report {

std::string speed_figure(const Comparison& comparison);

/// These are whole sections, with their headings.
std::string machine_speed_figure(const Comparison& comparison);
std::string loss_figures(const Comparison& comparison);
std::string loss_difference_figures(const Comparison& comparison);
std::string check_figures(const Comparison& comparison);

/// Power, temperature and clock over time: of a pair, or else of the hottest card.
std::string sensor_figures(const Comparison& comparison);

}  // namespace lockstep::report
