#pragma once

// Charts as inline HTML and SVG. Two series differ in dash and shape as well as in colour.

#include <string>
#include <vector>

#include "report/terms.h"

namespace lockstep::report {

struct Curve {
  std::vector<double> values;  // one a step; those that are not positive and finite leave a gap
  size_t series = 0;           // 0 or 1
};

/// Curves by step, or by another unit, on a log scale. `floor`, if positive, is where zeros are
/// drawn.
std::string line_chart(const std::vector<Curve>& curves, const std::string& description,
                       double floor = 0, const char* x_unit = "step");

struct DotRow {
  std::string label;
  std::vector<Interval> dots;  // one a series; a NaN value draws no dot, and NaN bounds no bar
  std::string text;            // the figures, for reading
};

/// A row a label, on one log scale. `mark`, if positive, gets a line across the rows.
std::string dot_chart(const std::vector<DotRow>& rows, double mark = 0);

/// `html` behind a line of raw text that opens it.
std::string folded_away(const std::string& summary, const std::string& html);

/// Which series is which. The names are raw text.
std::string legend(const std::vector<std::string>& names);

}  // namespace lockstep::report
