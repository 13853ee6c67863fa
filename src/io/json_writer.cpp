#include "io/json_writer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "io/unicode.h"

namespace lockstep::io {

void JsonWriter::new_line() {
  text_ += '\n';
  text_.append(2 * open_.size(), ' ');
}

void JsonWriter::raw(std::string_view json) {
  if (!after_key_ && !open_.empty()) {
    Container& container = open_.back();
    if (container.layout == Layout::kLines) {
      text_ += container.empty ? "" : ",";
      new_line();
    } else {
      text_ += container.empty ? "" : ", ";
    }
    container.empty = false;
  }
  after_key_ = false;
  text_ += json;
}

void JsonWriter::begin(char opener, char closer, Layout layout) {
  raw({&opener, 1});
  open_.push_back({closer, layout, true});
}

void JsonWriter::end() {
  const Container container = open_.back();
  open_.pop_back();
  if (container.layout == Layout::kLines && !container.empty) {
    new_line();
  }
  text_ += container.closer;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  string(name);
  text_ += ": ";
  after_key_ = true;
  return *this;
}

void JsonWriter::string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  raw("\"");
  for (const char32_t code_point : decode_utf8(text)) {
    if (code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0)) {  // control characters
      text_ += "\\u00";
      text_ += kDigits[code_point >> 4];
      text_ += kDigits[code_point & 0xF];
    } else {
      text_ += code_point == '"' || code_point == '\\' ? "\\" : "";
      append_utf8(text_, code_point);
    }
  }
  text_ += '"';
}

void JsonWriter::strings(const std::vector<std::string>& texts) {
  begin_array();
  for (const std::string& text : texts) {
    string(text);
  }
  end();
}

void JsonWriter::number(double value) {
  if (std::isnan(value)) {
    null();
  } else if (std::isinf(value)) {
    string(value > 0 ? "Infinity" : "-Infinity");
  } else {
    std::array<char, 32> buffer{};
    const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr;
    const std::string_view digits(buffer.data(), static_cast<size_t>(end - buffer.data()));
    raw(digits);
    // So that it reads back as a float, and zero keeps its sign.
    text_ += digits.find_first_of(".e") == std::string_view::npos ? ".0" : "";
  }
}

}  // namespace lockstep::io
