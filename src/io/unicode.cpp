#include "io/unicode.h"

#include <array>
#include <bit>
#include <cstdint>

#include "io/bytes.h"
#include "lockstep/error.h"

namespace lockstep::io {
namespace {

constexpr char32_t kHighSurrogates = 0xD800;
constexpr char32_t kLowSurrogates = 0xDC00;
constexpr char32_t kSurrogatesEnd = 0xE000;
constexpr char32_t kLastCodePoint = 0x10FFFF;

// The first code point that needs 1, 2, 3 and 4 bytes.
constexpr std::array<char32_t, 4> kFirstOfLength = {0, 0x80, 0x800, 0x10000};

bool is_surrogate(char32_t unit) {
  return unit >= kHighSurrogates && unit < kSurrogatesEnd;
}

/// Consumes one code point, or one byte that starts none.
char32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  text.remove_prefix(1);
  if (length == 0) {
    return lead;
  }
  if (length == 1 || length > 4 || length - 1 > text.size()) {
    return kReplacementCharacter;
  }
  char32_t code_point = lead & (0x7FU >> length);
  for (const char byte : text.substr(0, length - 1)) {
    const auto bits = static_cast<unsigned char>(byte);
    if ((bits & 0xC0) != 0x80) {
      return kReplacementCharacter;
    }
    code_point = code_point << 6 | (bits & 0x3FU);
  }
  if (code_point < kFirstOfLength[length - 1] || code_point > kLastCodePoint ||
      is_surrogate(code_point)) {
    return kReplacementCharacter;
  }
  text.remove_prefix(length - 1);
  return code_point;
}

std::string utf16_to_utf8(std::string_view bytes, bool big_endian) {
  ByteReader in(bytes);
  const auto next_unit = [&]() -> char32_t {
    const auto unit = in.read<uint16_t>();
    return big_endian ? std::rotl(unit, 8) : unit;
  };
  std::string text;
  while (!in.at_end()) {
    char32_t code_point = next_unit();
    if (is_surrogate(code_point)) {
      const char32_t low = next_unit();
      if (code_point >= kLowSurrogates || low < kLowSurrogates || !is_surrogate(low)) {
        throw Error("it is not valid UTF-16");
      }
      code_point = 0x10000 + ((code_point - kHighSurrogates) << 10) + (low - kLowSurrogates);
    }
    append_utf8(text, code_point);
  }
  return text;
}

}  // namespace

std::u32string decode_utf8(std::string_view text) {
  std::u32string code_points;
  while (!text.empty()) {
    code_points += take_code_point(text);
  }
  return code_points;
}

void append_utf8(std::string& out, char32_t code_point) {
  size_t trailing = 0;
  while (trailing < 3 && code_point >= kFirstOfLength[trailing + 1]) {
    ++trailing;
  }
  constexpr std::array<char32_t, 4> kLeadBits = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeadBits[trailing] | code_point >> (6 * trailing));
  while (trailing > 0) {
    --trailing;
    out += static_cast<char>(0x80 | ((code_point >> (6 * trailing)) & 0x3F));
  }
}

std::string to_plain_utf8(std::string bytes) {
  if (bytes.size() >= 2) {
    const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes[0] == '\0';
    if (big_endian || bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') {
      bytes = utf16_to_utf8(bytes, big_endian);
    }
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  size_t start = 0;  // converting a file that has a mark may add a second
  while (std::string_view(bytes).substr(start).starts_with(kByteOrderMark)) {
    start += kByteOrderMark.size();
  }
  bytes.erase(0, start);
  return bytes;
}

}  // namespace lockstep::io
