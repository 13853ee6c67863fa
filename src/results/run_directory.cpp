#include "results/run_directory.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "checks/standing.h"
#include "io/atomic_file.h"
#include "lockstep/error.h"
#include "results/earlier_run.h"
#include "results/manifest_file.h"
#include "results/resume.h"
#include "results/tensorboard.h"

namespace lockstep::results {
namespace {

namespace fs = std::filesystem;

void reporting_errors(const auto& work) {
  try {
    work();
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot write " + error.path1().string() + ": " + error.code().message());
  }
}

/// The models that left a record or files in `directory`, other than those in `finished`.
std::vector<std::string> unfinished_models(const fs::path& directory, const Manifest& run,
                                           const std::set<std::string>& finished) {
  std::set<std::string> started;
  for (const Item& model : run.items) {
    started.insert(model.name);
  }
  for (const std::string& name : run.requested) {
    if (is_present(directory / name)) {
      started.insert(name);
    }
  }
  std::erase_if(started, [&](const std::string& name) { return finished.contains(name); });
  return {started.begin(), started.end()};
}

}  // namespace

RunDirectory::RunDirectory(fs::path path, bool resume) : path_(std::move(path)), lock_(path_) {
  const auto held = hold_manifests();
  reporting_errors([&] {
    if (resume && is_present(path_ / kManifestFile) && !has_unfinished_move(path_)) {
      earlier_ = read_manifest(path_);
      // One that stopped before its device was open has nothing to continue.
      if (earlier_->stop && earlier_->device.empty()) earlier_.reset();
    }
    if (earlier_) {
      finished_ = settled_models(path_, *earlier_);
      for (const Item& model : finished_) {
        claimed_.insert(model.name);
      }
      unfinished_ = unfinished_models(path_, *earlier_, claimed_);
    } else {
      moved_to_ = move_run_aside(path_);
    }
  });
}

RunDirectory::RunDirectory(fs::path path) : path_(std::move(path)), lock_(path_) {
  const auto held = hold_manifests();
  reporting_errors([&] { moved_to_ = move_run_aside(path_); });
}

std::vector<Item> RunDirectory::finished_models(
    const Manifest& wanted, const std::map<std::string, std::string>& definitions) const {
  if (!earlier_) {
    return {};
  }
  std::string reasons;
  for (const std::string& conflict : resume_conflicts(*earlier_, finished_, wanted, definitions)) {
    reasons += (reasons.empty() ? "" : "; ") + conflict;
  }
  if (!reasons.empty()) {
    throw Error("cannot resume " + path_.string() + ": " + reasons +
                ". Repeat the earlier settings, or leave out --resume to start again");
  }
  return finished_;
}

std::vector<EarlierFailure> RunDirectory::earlier_failures() const {
  if (earlier_) return earlier_->earlier_failures;
  // Not `moved_to_`: the process that moved it may have been killed before its first manifest.
  const std::optional<Manifest> replaced = last_moved_run(path_);
  return replaced ? checks::failures_to_inherit(*replaced) : std::vector<EarlierFailure>();
}

void RunDirectory::retire_unfinished_models() {
  reporting_errors([&] {
    remove_partial_files(path_);
    if (!unfinished_.empty()) {
      moved_to_ = move_models_aside(path_, unfinished_);
      unfinished_.clear();
    }
  });
}

void RunDirectory::claim(const std::string& model) {
  if (claimed_.contains(model)) {
    return;
  }
  if (!is_folder_name(model)) {
    throw Error("'" + model + "' cannot name a model: it must be usable as a folder's name");
  }
  const fs::path folder = path_ / model;
  std::error_code ignored;
  fs::path obstacle =
      is_present(folder) && !fs::is_directory(fs::symlink_status(folder, ignored)) ? folder : "";
  for (const std::string_view file : kModelFiles) {
    obstacle = is_present(folder / file) ? folder / file : obstacle;
  }
  if (!obstacle.empty()) {
    throw Error(obstacle.string() +
                " is not part of an earlier run, and is in the way. Move it, or choose another "
                "--out");
  }
  claimed_.insert(model);
}

fs::path RunDirectory::folder_for_writing(const std::string& model) {
  retire_unfinished_models();
  claim(model);
  reporting_errors([&] { fs::create_directory(path_ / model); });
  return path_ / model;
}

void RunDirectory::write_manifest(const Manifest& run) {
  const auto held = hold_manifests();
  retire_unfinished_models();
  for (const std::string& model : run.requested) {
    claim(model);
  }
  io::write_file_atomically(path_ / kManifestFile, manifest_text(run));
}

void RunDirectory::write_model(const Item& model, const Weights* weights) {
  const fs::path folder = folder_for_writing(model.name);
  if (weights != nullptr) {
    checkpoint::write_weights(folder / kWeightsFile, *weights);
  }
  io::write_file_atomically(folder / kMetricsFile, metrics_text(model));
}

void RunDirectory::write_trace(const std::string& model, std::string_view json) {
  io::write_file_atomically(folder_for_writing(model) / kTraceFile, json);
}

void RunDirectory::write_tensorboard(const Item& model) {
  io::write_file_atomically(folder_for_writing(model.name) / kTensorBoardFile,
                            tensorboard_events(model, static_cast<double>(std::time(nullptr))));
}

void RunDirectory::write_audit(const std::string& model,
                               const std::map<std::string, std::string>& files) {
  for (const auto& [name, bytes] : files) {
    const fs::path file = folder_for_writing(model) / kAuditFolder / name;
    reporting_errors([&] { fs::create_directories(file.parent_path()); });
    io::write_file_atomically(file, bytes);
  }
}

void RunDirectory::prune(size_t keep, const Manifest& run) {
  reporting_errors([&] { prune_moved_runs(path_, keep, run.earlier_failures); });
}

std::unique_lock<std::recursive_mutex> hold_manifests() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

Manifest mark_stopped(const fs::path& directory, const StopRecord& stop) {
  Manifest run = read_manifest(directory);
  run.complete = false;
  run.stop = stop;
  io::write_file_atomically(directory / kManifestFile, manifest_text(run));
  reporting_errors([&] {
    remove_partial_files(directory);
    fs::remove(directory / io::DirectoryLock::kFile);
  });
  return run;
}

}  // namespace lockstep::results
