#pragma once

#include <string>
#include <vector>

#include "report/terms.h"

namespace lockstep::report {

inline constexpr std::string_view kStandardOutput = "-";

struct ReportFile {
  std::string flag;  // that asked for it
  std::string path;
  std::string (*render)(const Comparison&);
};

/// Writes each atomically, but never over a run's file, one of `inputs` or another report. One
/// that cannot be written becomes a finding, of which the others tell. Returns what went wrong.
std::vector<std::string> write_reports(std::vector<ReportFile> reports, Comparison& comparison,
                                       const std::vector<std::string>& inputs);

}  // namespace lockstep::report
