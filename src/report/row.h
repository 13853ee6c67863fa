#pragma once

// A flat row of figures: a line of CSV, an object of JSON, or a row of a table. opbench's rows are
// such too.

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

namespace lockstep::report {

struct Field {
  std::string key;  // empty if only people see it
  std::variant<std::nullptr_t, bool, int64_t, double, std::string> value = {};
  std::string title = {};  // of its column in a table for people; empty if it has none
  std::string text = {};   // as they see it, with its unit
};

/// The keys if `header`, or else the values. A number that is not finite leaves its cell empty.
std::string csv_line(const std::vector<Field>& fields, bool header);

nlohmann::ordered_json json_object(const std::vector<Field>& fields);

}  // namespace lockstep::report
