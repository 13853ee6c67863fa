#include "cli/pretrain_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

#include "core/suggestion.h"
#include "lockstep/error.h"

namespace lockstep::cli {
namespace {

std::string without_outer_spaces(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos
             ? ""
             : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

}  // namespace

int64_t parse_integer(const std::string& flag, const std::string& text, int64_t least,
                      int64_t most) {
  std::string digits = without_outer_spaces(text);
  std::erase(digits, '_');
  const char* last = digits.data() + digits.size();
  int64_t number = 0;
  const auto [end, error] =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), last, number);
  if (error != std::errc() || end != last || number < least || number > most) {
    throw Error(
        fmt::format("{} takes a whole number from {} to {}, not '{}'", flag, least, most, text));
  }
  return number;
}

size_t parse_choice(const std::string& flag, const std::string& text,
                    const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) {
    throw Error(fmt::format("{} does not take '{}'; {}", flag, text, suggest(text, choices)));
  }
  return found - choices.begin();
}

double parse_duration(const std::string& text) {
  const std::map<std::string, double> units = {
      {"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const auto unit = units.find(end);
  if (unit == units.end() || !(number > 0) || !std::isfinite(number * unit->second)) {
    throw Error("--duration takes a time above 0, such as 90s, 30m, 8h or 2d, not '" + text + "'");
  }
  return number * unit->second;
}

std::string parse_device(const std::string& text) {
  const size_t colon = text.find(':');
  const std::string kind = text.substr(0, colon);
  if (text == "cpu" || text == "mps" || text == "cuda" || text == "xpu") return text;
  if (kind != "cuda" && kind != "xpu") {
    throw Error("--device takes cpu, cuda, cuda:N, mps, xpu or xpu:N, not '" + text + "'");
  }
  constexpr int kLastIndex = 127;  // LibTorch's device index has eight bits
  return fmt::format(
      "{}:{}", kind,
      parse_integer("--device " + kind + ":N", text.substr(colon + 1), 0, kLastIndex));
}

std::vector<ModelDefinition> select_models(std::vector<ModelDefinition> zoo,
                                           const std::string& only) {
  std::vector<std::string> names;
  for (const ModelDefinition& model : zoo) names.push_back(model.name);
  std::set<std::string> selected;
  std::istringstream list(only);
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::string name = without_outer_spaces(entry);
    if (name.empty()) continue;
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw Error(fmt::format("--only: there is no model '{}'; {}", name, suggest(name, names)));
    }
    selected.insert(name);
  }
  if (selected.empty()) throw Error("--only names no model; --list shows them");
  std::erase_if(zoo, [&](const ModelDefinition& model) { return !selected.contains(model.name); });
  return zoo;
}

}  // namespace lockstep::cli
