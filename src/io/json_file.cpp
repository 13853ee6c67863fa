#include "io/json_file.h"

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

/// One pass before the parser allocates anything: checks the limits and respells Python's words.
std::string to_strict_json(std::string_view text) {
  // The parser would take a zero for the end, and ignore what follows.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw Error("it is corrupt or not text: byte " + std::to_string(zero) + " is zero");
  }
  std::string strict;
  size_t copied = 0;
  const auto respell = [&](size_t at, std::string_view word, std::string_view replacement) {
    if (at >= copied && text.substr(at).starts_with(word)) {
      strict.append(text.substr(copied, at - copied)).append(replacement);
      copied = at + word.size();
    }
  };
  int64_t depth = 0;
  int64_t values = 0;
  int64_t containers = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    switch (text[i]) {
      case '"':
        i = end_of_string(text, i);
        break;
      case '[':
      case '{':
        check_limit(++depth, kMaxJsonDepth, "levels of nesting");
        check_limit(++containers, kMaxJsonContainers, "objects and arrays");
        break;
      case ']':
      case '}':
        --depth;
        break;
      case ',':
        check_limit(++values, kMaxJsonValues, "values");
        break;
      case 'N':
        respell(i, "NaN", "null");
        break;
      case 'I':
        respell(i, "Infinity", "\"Infinity\"");
        break;
      case '-':
        respell(i, "-Infinity", "\"-Infinity\"");
        break;
      default:
        break;
    }
  }
  return strict.append(text.substr(copied));
}

Error unreadable(const std::filesystem::path& source, const std::string& cause) {
  return Error{"cannot read " + source.string() + ": " + cause};
}

nlohmann::json parse_strict_json(const std::string& text, const std::filesystem::path& source) {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string message = error.what();  // starts with "[json.exception.<id>] "
    throw unreadable(source, "it is cut short or not valid JSON (" +
                                 message.substr(message.find(' ') + 1, kMaxQuotedBytes) + ")");
  }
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

std::string strict_json_text(std::string bytes, const std::filesystem::path& source) {
  if (bytes.empty()) {
    throw unreadable(source, "it is empty");
  }
  try {
    return to_strict_json(to_plain_utf8(std::move(bytes)));
  } catch (const Error& error) {
    throw unreadable(source, error.what());
  }
}

nlohmann::json parse_json(std::string bytes, const std::filesystem::path& source) {
  return parse_strict_json(strict_json_text(std::move(bytes), source), source);
}

void refuse_json(const std::string& text, const std::filesystem::path& source) {
  parse_strict_json(text, source);
  throw unreadable(source, "it is not valid JSON");
}

std::optional<std::string> parse_json_string(std::string_view quoted) {
  const auto json = nlohmann::json::parse(std::string(quoted), nullptr, /*allow_exceptions=*/false);
  return json.is_string() ? std::optional(json.get<std::string>()) : std::nullopt;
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
