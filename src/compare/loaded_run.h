#pragma once

// A run as the comparison sees it: its manifest, and what is wrong with it taken alone.

#include <filesystem>
#include <map>
#include <set>

#include "core/grouping.h"
#include "records/manifest.h"
#include "records/sensors.h"

namespace lockstep::compare {

struct LoadedRun {
  std::string path;  // as the user gave it
  std::filesystem::path manifest_file;
  Manifest manifest;              // an item that was requested but is missing is there, and failed
  std::vector<Failure> failures;  // of the run as a whole
  std::optional<double> started;  // seconds since 1970
  std::set<std::string> with_weights;               // the items whose file is there and whole
  std::map<std::string, OperatorRecord> operators;  // the audits of all its items, merged
  SensorSummary sensors;

  bool trusted = false;   // it is of the baseline
  bool asked = true;      // the verdict is on it; it may be of the baseline too
  bool in_fleet = false;  // it should be like the others, which runs named one by one need not be

  bool readable() const { return failures.empty() || failures[0].verdict != Verdict::kUnreadable; }
  const Item* find(const std::string& name) const { return manifest.find(name); }
  /// Null unless it is there and passed.
  const Item* healthy(const std::string& name) const {
    const Item* item = find(name);
    return item != nullptr && !item->failure ? item : nullptr;
  }
  Subject subject(const std::string& name) const { return {manifest, *find(name)}; }
  std::filesystem::path folder() const { return manifest_file.parent_path(); }
  /// The same in every run on one card, or on one host's CPU.
  std::string card() const;
  /// How many ranks trained its models: 1, unless it is data-parallel.
  int64_t ranks_together() const;
  /// Equal for ranks that trained together, and empty for any other run.
  std::string training_id() const;
};

/// Looks at the manifest alone.
LoadedRun examine_run(std::string path, Manifest manifest);

/// How many launches into one directory `a` came after `b`; nothing unless they shared a directory.
std::optional<int64_t> launches_between(const LoadedRun& a, const LoadedRun& b);

/// The ranks of each data-parallel run among `members`, and each other run alone.
std::vector<Group> trainings_among(const std::vector<LoadedRun>& runs, const Group& members);

}  // namespace lockstep::compare
