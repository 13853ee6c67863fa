#pragma once

// JSON read in place, as one flat list of values. A fleet's manifests are hundreds of megabytes,
// and building a tree of each would be most of the time that `compare` takes.

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::io {

/// A container is followed in the list by all that it holds: for an object, each key and its value.
struct JsonValue {
  enum class Kind : uint8_t { kNull, kBoolean, kNumber, kString, kArray, kObject };

  std::string_view text;  // a string's characters, or else the value as it is spelt
  uint32_t extent = 1;    // itself and all that it holds
  Kind kind = Kind::kNull;

  bool is_null() const { return kind == Kind::kNull; }
  const JsonValue* first_child() const { return this + 1; }
  const JsonValue* next() const { return this + extent; }  // also the end of its children

  /// Of an object; null if the key is absent. Of a repeated key the last counts, as in Python.
  const JsonValue* find(std::string_view key) const;

  /// Of a number. `integer` is empty unless it is whole and known exactly.
  double number() const;
  std::optional<int64_t> integer() const;
};

/// Has the limits and messages of `parse_json`, but reads a number beyond double's range as
/// infinite.
class JsonView {
 public:
  JsonView(std::string bytes, const std::filesystem::path& source);
  JsonView(const JsonView&) = delete;
  JsonView& operator=(const JsonView&) = delete;

  const JsonValue& root() const { return values_.front(); }

 private:
  std::string text_;
  std::deque<std::string> unescaped_;
  std::vector<JsonValue> values_;
};

}  // namespace lockstep::io
