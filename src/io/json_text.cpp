#include "io/json_text.h"

#include <cmath>

namespace lockstep::io {
namespace {

void spell_infinities(OrderedJson& json) {
  if (json.is_structured()) {
    for (OrderedJson& child : json) spell_infinities(child);
  } else if (json.is_number_float() && std::isinf(json.get<double>())) {
    json = json.get<double>() > 0 ? "Infinity" : "-Infinity";
  }
}

}  // namespace

std::string json_text(OrderedJson json, int indent) {
  spell_infinities(json);
  return json.dump(indent, ' ', /*ensure_ascii=*/true, OrderedJson::error_handler_t::replace) +
         '\n';
}

}  // namespace lockstep::io
