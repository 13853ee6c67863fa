#include "report/fields.h"
#include "report/reports.h"

namespace lockstep::report {

std::string csv_report(const compare::Comparison& comparison) {
  const bool fleet = comparison.mode == compare::Mode::kFleet;
  // An unfinished run or a missing rank has no row, and the table must not look like a pass.
  const auto line_of = [&](std::vector<Field> fields, bool header) {
    fields.push_back({"overall_verdict", std::string(compare::name_of(comparison.verdict))});
    return csv_line(fields, header);
  };
  std::string text =
      line_of(fleet ? run_fields(comparison, 0) : model_fields(comparison, {}), true);
  for (size_t row = 0; row < (fleet ? comparison.runs.size() : comparison.models.size()); ++row) {
    text += line_of(
        fleet ? run_fields(comparison, row) : model_fields(comparison, comparison.models[row]),
        false);
  }
  return text;
}

}  // namespace lockstep::report
