#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "report/escape.h"
#include "report/fields.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

std::string csv_value(const Field& field) {
  if (const auto* text = std::get_if<std::string>(&field.value)) {
    return escape_csv(*text);
  }
  if (const auto* number = std::get_if<double>(&field.value)) {
    return std::isfinite(*number) ? fmt::format("{}", *number) : "";
  }
  if (const auto* count = std::get_if<int64_t>(&field.value)) {
    return std::to_string(*count);
  }
  if (const auto* flag = std::get_if<bool>(&field.value)) {
    return *flag ? "true" : "false";
  }
  return {};
}

std::string csv_line(const std::vector<Field>& fields, bool header) {
  std::vector<std::string> cells;
  cells.reserve(fields.size());
  for (const Field& field : fields) {
    cells.push_back(header ? field.key : csv_value(field));
  }
  return join(cells, ",") + '\n';
}

}  // namespace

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
