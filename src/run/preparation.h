#pragma once

// All that is settled and checked before a run writes anything.

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "device/nvml.h"
#include "io/directory_lock.h"
#include "lockstep/run.h"
#include "run/init_directory.h"

namespace lockstep::run {

/// In place of `TrainingSettings::shards`, until the launch is known.
inline constexpr int kShardForEachRank = 0;

/// Fills in what depends on the launch, which it joins. Nothing changes the settings afterwards.
/// Throws `Error` if the launch cannot do what they ask.
RunSettings settle(RunSettings wanted);

/// An open device, and what is known of the run on it.
struct Preparation {
  /// Ignores the models. Throws `Error` if there is no such device, if the host's GPU cannot be
  /// used, or if another rank has it.
  Preparation(const RunSettings& settled, bool needs_fused_kernels);

  /// Throws `Error` if a model cannot start.
  void add_models();

  const RunSettings& settings;
  Manifest record;  // without items
  std::shared_ptr<Device> device;
  std::unique_ptr<Nvml> nvml;
  std::unique_ptr<io::DirectoryLock> card_claim;
  std::map<std::string, std::string> definitions;  // a model's name to its JSON
  std::optional<InitDirectory> init;
  std::map<std::string, std::string> init_hashes;  // of the models whose files are there
};

/// Throws `Error` on settings that no machine could run.
void check_run_settings(const RunSettings& settings);

/// For a run that this machine cannot start. An earlier pass in its directory must not stand.
void supersede_earlier_run(const RunSettings& settings, const char* cause, const std::string& why);

}  // namespace lockstep::run
