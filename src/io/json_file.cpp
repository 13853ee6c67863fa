#include "io/json_file.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "io/atomic_file.h"
#include "io/unicode.h"
#include "lockstep/error.h"

namespace lockstep::io {
namespace {

constexpr size_t kMaxQuotedBytes = 200;  // the parser quotes the token it stopped in

void check_limit(int64_t count, int64_t limit, const char* what) {
  if (count > limit) {
    throw Error("it passes the limit of " + std::to_string(limit) + " " + what);
  }
}

void check_depth(const nlohmann::json& json, int depth) {
  if (!json.is_structured()) return;
  check_limit(depth, kMaxJsonDepth, "levels of nesting");
  for (const nlohmann::json& child : json) check_depth(child, depth + 1);
}

/// Python writes a bare NaN or Infinity, which is not JSON.
std::string respell_pythons_words(std::string_view text) {
  static constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"NaN", "null"}, {"Infinity", R"("Infinity")"}, {"-Infinity", R"("-Infinity")"}};
  std::string json;
  for (bool quoted = false; !text.empty();) {
    const auto* word = std::ranges::find_if(
        kWords, [&](const auto& each) { return text.starts_with(each.first); });
    const bool bare = !quoted && word != std::end(kWords);
    const std::string_view next = bare ? word->first : text.substr(0, text[0] == '\\' ? 2 : 1);
    quoted ^= next == "\"";
    json += bare ? word->second : next;
    text.remove_prefix(next.size());
  }
  return json;
}

nlohmann::json parse_within_limits(std::string text) {
  if (text.empty()) throw Error("it is empty");
  // The parser would take a zero for the end, and ignore what follows.
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw Error("it is corrupt or not text: byte " + std::to_string(zero) + " is zero");
  }
  check_limit(std::ranges::count(text, ','), kMaxJsonValues, "values");
  check_limit(std::ranges::count(text, '[') + std::ranges::count(text, '{'), kMaxJsonContainers,
              "objects and arrays");
  if (text.find("NaN") != text.npos || text.find("Infinity") != text.npos) {
    text = respell_pythons_words(text);
  }
  nlohmann::json json = nlohmann::json::parse(text);
  check_depth(json, 1);
  return json;
}

/// Some tools write 32 back as 32.0.
void drop_empty_fractions(nlohmann::json& json) {
  constexpr double kExactInDouble = 0x1p53;
  if (json.is_structured()) {
    for (nlohmann::json& child : json) drop_empty_fractions(child);
  } else if (json.is_number_float()) {
    const double number = json.get<double>();
    if (std::abs(number) <= kExactInDouble && number == std::trunc(number)) {
      json = static_cast<int64_t>(number);
    }
  }
}

}  // namespace

nlohmann::json parse_json(std::string bytes, const std::filesystem::path& source) {
  try {
    return parse_within_limits(decode_text(std::move(bytes)));
  } catch (const Error& error) {
    throw Error("cannot read " + source.string() + ": " + error.what());
  } catch (const nlohmann::json::exception& error) {
    const std::string message = error.what();  // starts with "[json.exception.<id>] "
    throw Error("cannot read " + source.string() + ": it is cut short or not valid JSON (" +
                message.substr(message.find(' ') + 1, kMaxQuotedBytes) + ")");
  }
}

nlohmann::json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_file(path, kMaxJsonBytes), path);
}

std::string canonical_json(const std::string& text) {
  if (text.empty()) return text;
  nlohmann::json json = parse_json(text, "a model's definition");
  drop_empty_fractions(json);
  return json.dump();
}

}  // namespace lockstep::io
