#pragma once

#include <string>
#include <string_view>

namespace lockstep::io {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Each byte that is not part of well-formed UTF-8 becomes the replacement character.
std::u32string decode_utf8(std::string_view text);

void append_utf8(std::string& out, char32_t code_point);

/// Text saved as UTF-8 or UTF-16 of either byte order, with or without a byte order mark, as plain
/// UTF-8. Without a mark, the first character must be ASCII. Throws `Error` on broken UTF-16.
std::string to_plain_utf8(std::string bytes);

}  // namespace lockstep::io
