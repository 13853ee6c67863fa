#pragma once

// Training a zoo into a result directory: what `pretrain` does, without its flags and its output.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/results.h"
#include "lockstep/training.h"
#include "lockstep/zoo.h"

namespace lockstep {

/// This process's place among those that a launcher started.
struct Launch {
  RankRecord rank;
  int ranks_on_host = 1;
  int cores = 1;                         // this rank's share
  std::optional<int> gpus_on_host = {};  // for all of its ranks, if the launcher says
  std::string job = {};                  // the launcher's own name for this launch, if it has one
  std::optional<LaunchRecord> record = {};  // if not set, `run_zoo` agrees on it with the others
};

/// Reads the variables of torchrun, mpirun or srun. Throws `Error` if they make no sense.
std::optional<Launch> detect_launch();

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
};

/// Hears how a run goes, on the thread that started it.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  /// The first manifest is written. `run.models` holds what `resume` kept.
  virtual void on_start(const RunRecord& /*run*/) {}
  /// Something the user should know: files were moved or written, or a timing is spoilt.
  virtual void on_notice(const std::string& /*text*/) {}
  /// Called inside the timed loop, so it must be quick. Passes count from 1. Returning false
  /// interrupts the run.
  virtual bool on_progress(const std::string& /*model*/, int64_t /*pass*/, int /*steps_done*/) {
    return true;
  }
  /// A model's results are on disk. Called again if a burn-in later fails the model.
  virtual void on_model(const ModelRecord& /*model*/) {}
  /// Every pass so far gave the same bits. Called every few seconds, or less often.
  virtual void on_burn_in(const BurnInRecord& /*so_far*/) {}
  /// This rank begins or ends a wait for the others. Called inside the timed loop.
  virtual void on_waiting(bool /*waiting*/) {}
};

struct RunOutcome {
  std::filesystem::path directory;
  RunRecord record;  // as in the manifest; `complete` is false after an interruption

  /// The run is complete, and every requested model trained without failure.
  bool passed() const;
};

/// Trains every model, whatever becomes of those before it. Throws `Error` on bad settings, before
/// anything is written, and on failed I/O.
RunOutcome run_zoo(const RunSettings& settings, RunObserver& observer);
RunOutcome run_zoo(const RunSettings& settings);

}  // namespace lockstep
