#pragma once

// Telling an earlier run's files from everything else in a directory, and moving them to
// `.previous/<number>/`. File system failures throw `std::filesystem::filesystem_error`.

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "results/manifest_file.h"

namespace lockstep::results {

/// All that a run writes in a model's folder. The metrics identify the folder, so they move last.
inline constexpr std::array<std::string_view, 5> kModelFiles = {
    kWeightsFile, kTraceFile, kAuditFolder, kTensorBoardFile, kMetricsFile};

/// Whether anything has this name, a dangling link included.
bool is_present(const std::filesystem::path& path);

/// Moves the run in `directory` away and returns where to; nothing if there is none. Throws `Error`
/// if the directory has a `manifest.json` that belongs to something else.
std::optional<std::filesystem::path> move_run_aside(const std::filesystem::path& directory);

/// Whether a process was killed inside `move_run_aside`. The next call finishes its work.
bool has_unfinished_move(const std::filesystem::path& directory);

/// Moves only these models away, with a copy of the manifest that describes them.
std::filesystem::path move_models_aside(const std::filesystem::path& directory,
                                        const std::vector<std::string>& models);

/// The run that was moved aside last, if it can be read.
std::optional<Manifest> last_moved_run(const std::filesystem::path& directory);

/// Deletes all but the newest `keep` of the runs that were moved aside, and those with these
/// failures.
void prune_moved_runs(const std::filesystem::path& directory, size_t keep,
                      const std::vector<EarlierFailure>& standing);

/// Removes the half-written files that a killed process left in one folder.
void remove_partial_files(const std::filesystem::path& folder);

}  // namespace lockstep::results
