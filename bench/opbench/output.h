#pragma once

// Rows as a table, as CSV and as JSON. See docs/opbench.md.

#include "opbench/sweep.h"

namespace lockstep::opbench {

/// Where the rows were measured.
struct Setup {
  BuildRecord build;
  std::string device;
  std::string device_name;
  std::string torch;
  int threads = 0;
  double copy_bytes_per_second = kNotMeasured;
};

std::string table_title(const Setup& setup);
/// The same for all rows of one table, so that a change starts the next.
std::string table_heading(const Row& row);
std::string table_line(const Row& row, const Setup& setup);

std::string csv_text(const std::vector<Row>& rows, const Setup& setup);
std::string json_text(const std::vector<Row>& rows, const Setup& setup);

}  // namespace lockstep::opbench
