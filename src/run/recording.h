#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/timing_watch.h"
#include "results/run_directory.h"
#include "run/preparation.h"
#include "run/watcher.h"

namespace lockstep::run {

/// A run's record and the directory that keeps it, from the first manifest to the last.
class Recording {
 public:
  /// Takes over what `--resume` keeps, writes the first manifest, and tells the watcher.
  Recording(const Preparation& prepared, Watcher& watcher);

  Manifest& record() { return record_; }
  results::RunDirectory& directory() { return directory_; }
  /// Null if the model has no record yet.
  Item* record_of(const std::string& name);
  /// Replaces the model's record, or adds it at `place`: kept models may follow it in the zoo.
  void put(const Item& model, size_t place);
  /// Whether some models are from an earlier process.
  bool resumed() const { return resumed_; }

  void warn(const std::string& warning);
  /// Records what has disturbed the model that has just been trained, in whichever pass.
  void note_disturbances(Item& model);
  void save();
  /// Writes the last manifest, and gives up the record.
  Outcome finish(bool complete);

 private:
  void keep_finished_models();
  void continue_earlier_run();
  void report_start();
  void read_card();

  const Preparation& prepared_;
  const RunSettings& settings_ = prepared_.settings;
  Watcher& watcher_;
  Manifest record_;
  results::RunDirectory directory_;
  measure::TimingWatch watch_;
  std::vector<std::string> warnings_ = record_.warnings;  // but for those that `save` adds
  bool resumed_ = false;
};

}  // namespace lockstep::run
