#pragma once

// All that is settled and checked before a run writes anything.

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "device/nvml.h"
#include "lockstep/run.h"
#include "run/init_directory.h"

namespace lockstep::run {

struct Preparation {
  std::shared_ptr<Device> device;
  std::unique_ptr<Nvml> nvml;
  RunRecord record;                                // without models
  std::map<std::string, std::string> definitions;  // a model's name to its JSON
  std::optional<InitDirectory> init;
  std::map<std::string, std::string> init_hashes;  // of the models whose files are there
};

/// Leaves a record of why in the run's directory, and throws `UnusableGpu`.
[[noreturn]] void fail_for_gpu(const RunSettings& settings, const std::string& why);

/// Opens and describes the device, and ignores the models. Throws `Error` if it cannot.
Preparation prepare_machine(const RunSettings& settings, RunObserver& observer);

/// Throws `Error` if the run cannot start.
Preparation prepare_run(const RunSettings& settings, RunObserver& observer);

}  // namespace lockstep::run
