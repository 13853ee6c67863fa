#pragma once

// The files of a result directory, and the records in them as text.

#include <filesystem>
#include <string>
#include <string_view>

#include "records/manifest.h"

namespace lockstep::results {

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kMetricsFile = "metrics.json";
inline constexpr std::string_view kWeightsFile = "weights.pt";
inline constexpr std::string_view kTraceFile = "trace.json";
inline constexpr std::string_view kAuditFolder = "audit";
inline constexpr std::string_view kTensorBoardFile = "events.out.tfevents.lockstep";

inline constexpr size_t kMaxModels = 4096;
inline constexpr int64_t kMaxWorldSize = 1 << 20;

/// Whether a model of this name can have a folder directly inside its run's directory.
inline bool is_folder_name(std::string_view name) {
  return !name.empty() && name.front() != '.' && name != kManifestFile &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

/// The manifest of a run that is named by its directory or by that file itself.
std::filesystem::path manifest_file_of(const std::filesystem::path& run);

std::string manifest_text(const Manifest& run);
std::string metrics_text(const Item& item);

/// `source` names the bytes in messages. Throws `Error`.
Manifest parse_manifest(std::string bytes, const std::filesystem::path& source);
Manifest read_manifest(const std::filesystem::path& run);

}  // namespace lockstep::results
