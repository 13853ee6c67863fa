#include "io/unicode.h"

#include <iconv.h>

#include <bit>
#include <cstdint>

#include "lockstep/error.h"

namespace lockstep::io {
namespace {

class Converter {
 public:
  Converter(const char* from, const char* to) : handle_(::iconv_open(to, from)) {
    if (std::bit_cast<intptr_t>(handle_) == -1) {
      throw Error(std::string("this system's iconv cannot turn ") + from + " into " + to);
    }
  }
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  ~Converter() { ::iconv_close(handle_); }

  /// Takes bytes off `in` up to the first that are not valid, and appends at most `room` units.
  template <typename Text>
  void convert(std::string_view& in, Text& out, size_t room) {
    const size_t start = out.size();
    out.resize(start + room);
    char* source = std::bit_cast<char*>(in.data());  // only read
    char* target = std::bit_cast<char*>(out.data() + start);
    size_t unread = in.size();
    size_t unused = room * sizeof out[0];
    ::iconv(handle_, &source, &unread, &target, &unused);
    in.remove_prefix(in.size() - unread);
    out.resize(out.size() - unused / sizeof out[0]);
  }

 private:
  iconv_t handle_;
};

/// JSON begins with an ASCII character, so a mark or the zeros around it tell (RFC 4627).
const char* encoding_of(std::string_view bytes) {
  const auto zero = [&](size_t i) { return i < bytes.size() && bytes[i] == '\0'; };
  if (zero(0) || bytes.starts_with("\xFE\xFF")) return zero(1) ? "UTF-32BE" : "UTF-16BE";
  if (zero(1) || bytes.starts_with("\xFF\xFE")) return zero(2) ? "UTF-32LE" : "UTF-16LE";
  return nullptr;
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (const char* encoding = encoding_of(bytes)) {
    std::string_view rest = bytes;
    std::string text;
    Converter(encoding, "UTF-8").convert(rest, text, 2 * bytes.size());
    bytes = text.append(rest);
  }
  size_t start = 0;  // converting a file that has a mark may add a second
  while (bytes.compare(start, 3, "\uFEFF") == 0) start += 3;
  bytes.erase(0, start);
  return bytes;
}

std::u32string decode_utf8(std::string_view text) {
  thread_local Converter converter("UTF-8", "UTF-32LE");
  std::u32string code_points;
  while (!text.empty()) {
    const size_t before = text.size();
    converter.convert(text, code_points, /*room=*/64);
    if (text.size() < before) continue;
    code_points += kReplacementCharacter;
    text.remove_prefix(1);
  }
  return code_points;
}

void append_utf8(std::string& out, char32_t code_point) {
  thread_local Converter converter("UTF-32LE", "UTF-8");
  std::string_view in(std::bit_cast<const char*>(&code_point), sizeof code_point);
  converter.convert(in, out, /*room=*/4);
}

}  // namespace lockstep::io
