#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::io {

/// Writes strictly valid JSON, keys in the order given. Unlike a DOM's dump it can keep a list of
/// losses on one line. NaN becomes null, an infinity "Infinity" or "-Infinity".
class JsonWriter {
 public:
  enum class Layout : uint8_t { kLines, kOneLine };

  void begin_object(Layout layout = Layout::kLines) { begin('{', '}', layout); }
  void begin_array(Layout layout = Layout::kLines) { begin('[', ']', layout); }
  void end();

  JsonWriter& key(std::string_view name);
  void string(std::string_view text);
  void strings(const std::vector<std::string>& texts);
  void number(double value);  // the shortest digits that read back to the same bits
  void integer(int64_t value) { raw(std::to_string(value)); }
  void boolean(bool value) { raw(value ? "true" : "false"); }
  void null() { raw("null"); }
  void raw(std::string_view json);

  std::string text() const { return text_ + "\n"; }

 private:
  struct Container {
    char closer;
    Layout layout;
    bool empty;
  };

  void begin(char opener, char closer, Layout layout);
  void new_line();

  std::string text_;
  std::vector<Container> open_;
  bool after_key_ = false;
};

}  // namespace lockstep::io
