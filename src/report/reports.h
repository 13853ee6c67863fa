#pragma once

// Each format of a comparison, as the text of a whole file.

#include <string>

#include "report/terms.h"

namespace lockstep::report {

inline constexpr size_t kTerminalColumns = 100;

/// No line is wider than `kTerminalColumns`, and the last one is the verdict.
std::string terminal_report(const Comparison& comparison, bool colour);

std::string markdown_report(const Comparison& comparison);
std::string json_report(const Comparison& comparison);

/// A row a model, or for a fleet a row a run.
std::string csv_report(const Comparison& comparison);

std::string junit_report(const Comparison& comparison);

/// A textfile for node_exporter.
std::string prometheus_report(const Comparison& comparison);

/// One page that loads nothing and runs no script.
std::string html_report(const Comparison& comparison);

}  // namespace lockstep::report
