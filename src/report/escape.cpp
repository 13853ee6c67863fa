#include "report/escape.h"

#include <fmt/format.h>

#include <cctype>

#include "io/unicode.h"

namespace lockstep::report {
namespace {

bool is_unprintable(char32_t c) {
  const bool control = c < 0x20 || (c >= 0x7F && c < 0xA0);
  const bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
  const bool forbidden_in_xml = c == 0xFFFE || c == 0xFFFF;
  return control || breaks_or_reorders || forbidden_in_xml;
}

bool is_letter_or_digit(std::string_view text, size_t position) {
  return position < text.size() && std::isalnum(static_cast<unsigned char>(text[position])) != 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  for (const char32_t c : io::decode_utf8(text)) {
    if (c == '\n' || c == '\t') {
      out += ' ';
    } else if (is_unprintable(c)) {
      out += fmt::format("\\u{:04x}", static_cast<uint32_t>(c));
    } else {
      io::append_utf8(out, c);
    }
  }
  return out;
}

std::string escape_xml(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    switch (c) {
      case '&':
        out += "&amp;";
        break;
      case '<':
        out += "&lt;";
        break;
      case '>':
        out += "&gt;";
        break;
      case '"':
        out += "&quot;";
        break;
      default:
        out += c;
    }
  }
  return out;
}

std::string escape_markdown(std::string_view text) {
  const std::string plain = escape_xml(text);
  std::string out;
  // At the start of a list item, "- x" and "1. x" would open a list of their own.
  const size_t marker = plain.find_first_not_of("0123456789 ");
  for (size_t i = 0; i < plain.size(); ++i) {
    const auto is_one_of = [&](std::string_view set) {
      return set.find(plain[i]) != std::string::npos;
    };
    const bool opens_list =
        i == marker && is_one_of("-+.)") && i + 1 < plain.size() && plain[i + 1] == ' ';
    const bool inside_word = is_letter_or_digit(plain, i - 1) && is_letter_or_digit(plain, i + 1);
    if (is_one_of("\\`*[]|~#$") || (plain[i] == '_' && !inside_word) || opens_list) {
      out += '\\';
    }
    out += plain[i];
  }
  return out;
}

std::string escape_prometheus(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    out.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
  }
  return out;
}

std::string escape_csv(std::string_view text) {
  const std::string plain = printable(text);
  const size_t start = plain.find_first_not_of(' ');
  const bool formula = start != std::string::npos && plain.find_first_of("=+-@") == start;
  std::string out = formula ? "\"'" : "\"";
  for (const char c : plain) {
    out.append(c == '"' ? 2 : 1, c);
  }
  return out + '"';
}

}  // namespace lockstep::report
