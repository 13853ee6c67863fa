#pragma once

#include <string>
#include <string_view>

namespace lockstep::io {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

/// A JSON file's bytes as UTF-8 without a byte order mark, whichever form of Unicode it was saved
/// in. What is broken there stays broken.
std::string decode_text(std::string bytes);

/// Each byte that is not part of well-formed UTF-8 becomes the replacement character.
std::u32string decode_utf8(std::string_view text);

void append_utf8(std::string& out, char32_t code_point);

}  // namespace lockstep::io
