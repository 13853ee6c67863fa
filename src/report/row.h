#pragma once

// A flat row of figures, which is a line of CSV or an object of JSON. opbench's rows are such too.

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

namespace lockstep::report {

struct Field {
  std::string key;
  std::variant<std::nullptr_t, bool, int64_t, double, std::string> value;
};

/// The keys if `header`, or else the values. A number that is not finite leaves its cell empty.
std::string csv_line(const std::vector<Field>& fields, bool header);

nlohmann::ordered_json json_object(const std::vector<Field>& fields);

}  // namespace lockstep::report
