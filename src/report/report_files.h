#pragma once

#include <string>
#include <vector>

#include "compare/comparison.h"

namespace lockstep::report {

inline constexpr std::string_view kStandardOutput = "-";

struct ReportFile {
  std::string flag;  // that asked for it
  std::string path;
  std::string (*render)(const compare::Comparison&);
};

/// Throws `Error` if a report would replace a run's file or another report.
void check_report_files(const std::vector<ReportFile>& reports,
                        const std::vector<compare::LoadedRun>& runs);

/// Writes atomically, creating the folder if need be. Throws `Error`.
void write_report_file(const std::string& path, const std::string& text);

}  // namespace lockstep::report
