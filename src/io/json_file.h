#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace lockstep::io {

inline constexpr uint64_t kMaxJsonBytes = uint64_t{512} << 20;
inline constexpr int kMaxJsonDepth = 32;
// A parsed value takes far more memory than its text, so their number has a limit of its own.
inline constexpr int64_t kMaxJsonValues = 20'000'000;
inline constexpr int64_t kMaxJsonContainers = 1'000'000;

/// Reads JSON as other tools leave it: UTF-8 or UTF-16, with or without a byte order mark. Python's
/// bare `NaN` becomes null, and its `Infinity` and `-Infinity` those strings.
/// Throws `Error` naming the file.
nlohmann::json read_json_file(const std::filesystem::path& path);

/// The same for bytes already in memory; `source` names them in messages.
nlohmann::json parse_json(std::string bytes, const std::filesystem::path& source);

/// The one spelling, without spaces and with sorted keys, of a JSON text. Empty stays empty.
std::string canonical_json(const std::string& text);

}  // namespace lockstep::io
