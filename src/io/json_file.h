#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::io {

inline constexpr uint64_t kMaxJsonBytes = uint64_t{512} << 20;
inline constexpr int kMaxJsonDepth = 32;
// A parsed value takes far more memory than its text, so their number has a limit of its own.
inline constexpr int64_t kMaxJsonValues = 20'000'000;
inline constexpr int64_t kMaxJsonContainers = 1'000'000;

/// Reads JSON as other tools leave it: UTF-8 or UTF-16, with or without a byte order mark. Python's
/// bare `NaN` becomes null, and its `Infinity` and `-Infinity` become those strings. Throws `Error`
/// naming the file.
nlohmann::json read_json_file(const std::filesystem::path& path);

/// The same for bytes already in memory; `source` names them in messages.
nlohmann::json parse_json(std::string bytes, const std::filesystem::path& source);

/// What those hand to the parser: UTF-8 within the limits, without zero bytes or Python's words.
std::string strict_json_text(std::string bytes, const std::filesystem::path& source);

/// Throws the `Error` that says where a text stops being JSON.
[[noreturn]] void refuse_json(const std::string& text, const std::filesystem::path& source);

/// The characters of a JSON string, given with its quotes; nothing if it is not valid.
std::optional<std::string> parse_json_string(std::string_view quoted);

/// The one spelling, without spaces and with sorted keys, of a JSON text. Empty stays empty.
std::string canonical_json(const std::string& text);

}  // namespace lockstep::io
