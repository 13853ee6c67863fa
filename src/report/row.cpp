#include "report/row.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "report/escape.h"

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

}  // namespace

std::string csv_line(const std::vector<Field>& fields, bool header) {
  std::vector<std::string> cells;
  cells.reserve(fields.size());
  for (const Field& field : fields) {
    if (!field.key.empty()) cells.push_back(header ? field.key : csv_value(field));
  }
  return join(cells, ",") + '\n';
}

nlohmann::ordered_json json_object(const std::vector<Field>& fields) {
  auto object = nlohmann::ordered_json::object();
  for (const Field& field : fields) {
    if (field.key.empty()) continue;
    std::visit([&](const auto& value) { object[field.key] = value; }, field.value);
  }
  return object;
}

}  // namespace lockstep::report
