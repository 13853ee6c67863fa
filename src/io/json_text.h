#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace lockstep::io {

/// Keeps its keys in the order given. For writing: looking a key up takes linear time.
using OrderedJson = nlohmann::ordered_json;

/// A file's text: valid JSON in ASCII, whatever the value holds. NaN becomes null, an infinity
/// "Infinity" or "-Infinity", and a byte that is not UTF-8 the replacement character.
std::string json_text(OrderedJson json, int indent = 2);

}  // namespace lockstep::io
