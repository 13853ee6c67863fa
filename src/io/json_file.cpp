#include "io/json_file.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "io/atomic_file.h"
#include "io/decode.h"
#include "lockstep/error.h"

namespace lockstep::io {
namespace {

constexpr size_t kMaxQuotedBytes = 200;  // the parser quotes the token it stopped in

/// The position of the quote that closes the string opened at `open`, or the end of the text.
size_t end_of_string(std::string_view text, size_t open) {
  size_t i = open + 1;
  while (i < text.size() && text[i] != '"') {
    i += text[i] == '\\' ? 2 : 1;
  }
  return i;
}

void check_limit(int64_t count, int64_t limit, const char* what) {
  if (count > limit) {
    throw Error("it passes the limit of " + std::to_string(limit) + " " + what);
  }
}

/// JSON for a bare word or number that the parser would refuse; empty for any other.
std::string_view respelling(std::string_view word) {
  if (word == "NaN") return "null";
  // Only `Infinity`, a long number or one with a positive exponent can be out of range.
  constexpr size_t kDigitsInRange = 308;
  const auto is_large = [](char c) { return c == 'I' || c == 'e' || c == 'E'; };
  if (word.size() <= kDigitsInRange &&
      (std::ranges::none_of(word, is_large) || word.find("e-") != word.npos))
    return {};
  const std::string copy(word);
  char* end = nullptr;
  const double number = std::strtod(copy.c_str(), &end);
  if (*end != '\0' || !std::isinf(number)) return {};
  return number > 0 ? R"("Infinity")" : R"("-Infinity")";
}

/// One pass before the parser allocates anything: checks the limits and respells Python's words.
std::string to_strict_json(std::string_view text) {
  if (text.empty()) throw Error("it is empty");
  // The parser would take a zero for the end, and ignore what follows.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw Error("it is corrupt or not text: byte " + std::to_string(zero) + " is zero");
  }
  const auto is_in_word = [](char c) { return c > ' ' && c != ',' && c != ']' && c != '}'; };
  std::string strict;
  size_t copied = 0;
  int64_t depth = 0;
  int64_t values = 0;
  int64_t containers = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      i = end_of_string(text, i);
    } else if (text[i] == '[' || text[i] == '{') {
      check_limit(++depth, kMaxJsonDepth, "levels of nesting");
      check_limit(++containers, kMaxJsonContainers, "objects and arrays");
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    } else if (text[i] == ',') {
      check_limit(++values, kMaxJsonValues, "values");
    } else if (text[i] > ' ' && text[i] != ':') {
      const size_t start = i;
      while (i + 1 < text.size() && is_in_word(text[i + 1])) ++i;
      const std::string_view json = respelling(text.substr(start, i + 1 - start));
      if (json.empty()) continue;
      strict.append(text.substr(copied, start - copied)).append(json);
      copied = i + 1;
    }
  }
  return strict.append(text.substr(copied));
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
    return nlohmann::json::parse(to_strict_json(decode_text(std::move(bytes))));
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
