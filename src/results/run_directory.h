#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/directory_lock.h"
#include "lockstep/weights.h"
#include "records/manifest.h"

namespace lockstep::results {

/// The one writer of a result directory. It loses no earlier result and overwrites no file that is
/// not its own. Every failure throws `Error`.
///
/// Write the manifest before the first model, with `requested` filled in and with any resumed
/// models in it. That finds foreign files early, and marks the folders as ours should the process
/// be killed.
class RunDirectory {
 public:
  /// Creates and locks the directory. Unless resuming, an earlier run moves under `.previous/`.
  RunDirectory(std::filesystem::path path, bool resume);
  /// Never resumes, and so hashes no weights: Python's module has no OpenSSL.
  explicit RunDirectory(std::filesystem::path path);

  /// Where earlier results went. When resuming, the models that are trained again go there on the
  /// first write, so that the record of a failure is not lost.
  const std::optional<std::filesystem::path>& moved_to() const { return moved_to_; }

  /// The run that is being resumed, if any.
  const std::optional<Manifest>& earlier() const { return earlier_; }

  /// The failures that a run here must keep in view.
  std::vector<EarlierFailure> earlier_failures() const;

  /// False on a file system without locks, where a second writer cannot be refused.
  bool locked() const { return lock_.held(); }

  /// The earlier models that are whole or that gave a wrong result; none unless resuming.
  /// Throws, with nothing changed on disk, if `wanted` differs in a setting, the device
  /// or a definition (name to JSON text), or leaves a finished model out.
  std::vector<Item> finished_models(const Manifest& wanted,
                                    const std::map<std::string, std::string>& definitions) const;

  void write_manifest(const Manifest& run);

  /// Writes `metrics.json`, and `weights.pt` unless `weights` is null.
  void write_model(const Item& model, const Weights* weights);

  void write_trace(const std::string& model, std::string_view json);
  void write_tensorboard(const Item& model);
  /// `files` maps a path below the model's audit folder to its bytes.
  void write_audit(const std::string& model, const std::map<std::string, std::string>& files);

  /// Deletes all but the newest `keep` runs under `.previous/`, and those whose failures `run`
  /// keeps in view. Write its manifest first.
  void prune(size_t keep, const Manifest& run);

 private:
  void retire_unfinished_models();
  void claim(const std::string& model);
  std::filesystem::path folder_for_writing(const std::string& model);

  std::filesystem::path path_;
  io::DirectoryLock lock_;
  std::optional<std::filesystem::path> moved_to_;
  std::optional<Manifest> earlier_;      // the run being resumed
  std::vector<Item> finished_;           // of `earlier_`
  std::vector<std::string> unfinished_;  // of `earlier_`, until they are moved
  std::set<std::string> claimed_;        // models whose files are this run's
};

/// While this is held, no other thread opens a result directory or writes a manifest.
std::unique_lock<std::recursive_mutex> hold_manifests();

/// Adds `stop` to the manifest of a run whose writer will never write again, and clears away what
/// that writer left. Returns the new record.
Manifest mark_stopped(const std::filesystem::path& directory, const StopRecord& stop);

}  // namespace lockstep::results
