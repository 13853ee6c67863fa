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

/// Throws `Error` if a report would replace a run's file or another report.
void check_report_files(const std::vector<ReportFile>& reports, const std::vector<LoadedRun>& runs);

/// Writes atomically, creating the folder if need be. Throws `Error`.
void write_report_file(const std::string& path, const std::string& text);

}  // namespace lockstep::report
