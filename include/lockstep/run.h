#pragma once

// Training a zoo into a result directory: what `pretrain` does, without its flags and its output.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/launch.h"
#include "lockstep/results.h"
#include "lockstep/training.h"
#include "lockstep/zoo.h"

namespace lockstep {

struct RunSettings {
  std::filesystem::path out;
  std::vector<ModelDefinition> models;
  std::string size = "custom";  // the preset that the models come from, if any
  DeviceSettings device;
  TrainingSettings training;
  std::filesystem::path init;  // starting weights, written there when absent; empty for none
  bool resume = false;
  bool tensorboard = false;
  /// A burn-in: pass after pass over the models, each held to the bits of the first, until there
  /// have been `repeat` passes and `duration_seconds` are over. A duration means two or more.
  int64_t repeat = 1;
  double duration_seconds = 0;
  /// With this the results go to `out/rank-<number>`, and where `device` leaves them open, the GPU
  /// and the threads are this rank's.
  std::optional<Launch> launch;
  std::optional<int> keep = {};  // how many earlier runs stay in `.previous`; all, if not set
  /// The ranks of `launch` share the shards of each step, and so train each model together.
  bool data_parallel = false;
  double rank_timeout_seconds = 600;  // the longest that one of them waits for the others
  bool share_gpus = false;            // or else a rank without a card of its own fails
  bool save_weights = false;          // also of a model past 500M parameters that has passed
};

/// Hears how a run goes, on the thread that started it.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  /// Something the user should know: files were moved or written, or a timing is spoilt.
  virtual void on_notice(const std::string& /*text*/) {}
  /// Called inside the timed loop, so it must be quick. Passes count from 1. Returning false
  /// interrupts the run.
  virtual bool on_progress(const std::string& /*model*/, int64_t /*pass*/, int /*steps_done*/) {
    return true;
  }
  /// A model has finished or failed. Called again if a burn-in later fails the model.
  virtual void on_model(const ModelRecord& /*model*/) {}
};

struct RunOutcome {
  std::filesystem::path directory;
  RunRecord record;  // as in the manifest; `complete` is false after an interruption

  bool sound = false;

  /// The run is complete, every requested model trained without failure, and so did the machine.
  bool passed() const { return sound; }
};

/// Trains every model, whatever becomes of those before it. Throws `Error` on bad settings, before
/// anything is written, and on failed I/O.
RunOutcome run_zoo(const RunSettings& settings, RunObserver& observer);
RunOutcome run_zoo(const RunSettings& settings);

}  // namespace lockstep
