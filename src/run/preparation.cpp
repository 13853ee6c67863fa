#include "run/preparation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "device/device.h"
#include "device/discovery.h"
#include "device/unusable_gpu.h"
#include "lockstep/error.h"
#include "ranks/launch.h"
#include "results/earlier_run.h"
#include "results/run_directory.h"
#include "run/model_names.h"
#include "run/provenance.h"

namespace lockstep::run {
namespace {

void check_run_settings(const RunSettings& settings) {
  if (settings.out.empty()) throw Error("--out needs the name of a directory");
  if (settings.models.empty()) throw Error("there is no model to train");
  if (settings.repeat < 1) throw Error("--repeat must be at least 1");
  if (settings.keep && *settings.keep < 0) throw Error("--keep must not be negative");
  if (!(settings.duration_seconds >= 0 && std::isfinite(settings.duration_seconds))) {
    throw Error("--duration must be a finite time that is not negative");
  }
  ModelNames names;
  for (const ModelDefinition& model : settings.models) {
    try {
      names.add(model.name);
      parameter_count(model);
    } catch (const Error& error) {
      throw Error(fmt::format("the model '{}': {}", model.name, error.what()));
    }
  }
}

std::shared_ptr<Device> open_local_device(DeviceSettings wanted, const Launch& launch,
                                          std::vector<std::string>& warnings) {
  if (wanted.threads == 0) wanted.threads = launch.cores;
  const bool any_gpu = wanted.name.empty() || wanted.name == "cuda" || wanted.name == "xpu";
  const int gpus = any_gpu ? gpu_count() : 0;
  std::ranges::copy(ranks::launch_warnings(launch, gpus), std::back_inserter(warnings));
  if (gpus <= 1) return open_device(wanted);
  const auto open = [&](const std::string& kind) {
    DeviceSettings local = wanted;
    local.name = fmt::format("{}:{}", kind, launch.rank.local_rank % gpus);
    return open_device(local);
  };
  if (!wanted.name.empty()) return open(wanted.name);
  try {
    return open("cuda");
  } catch (const UnusableGpu&) {
    throw;
  } catch (const Error& as_cuda) {
    try {
      return open("xpu");
    } catch (const Error&) {
      throw as_cuda;
    }
  }
}

/// A rank without its device must not leave an earlier launch's pass standing in its place.
void retire_earlier_results(const RunSettings& settings, RunObserver& observer) {
  const std::filesystem::path path = ranks::result_directory(settings);
  if (!settings.launch || settings.resume || !results::is_present(path / results::kManifestFile)) {
    return;
  }
  const results::RunDirectory directory(path, /*resume=*/false);
  if (directory.moved_to()) {
    observer.on_notice("moved the earlier results to " + directory.moved_to()->string());
  }
}

std::shared_ptr<Device> open_device_of_run(const RunSettings& settings, RunObserver& observer,
                                           std::vector<std::string>& warnings) {
  DeviceSettings wanted = settings.device;
  wanted.needs_fused_kernels &= settings.training.kernels != Kernels::kReference &&
                                settings.training.precision == Precision::kFp32;
  try {
    return settings.launch ? open_local_device(wanted, *settings.launch, warnings)
                           : open_device(wanted);
  } catch (const UnusableGpu& error) {
    fail_for_gpu(settings, error.what());
  } catch (const Error&) {
    const std::string unseen = wanted.name.starts_with("cuda") ? unseen_gpus() : "";
    if (!unseen.empty()) fail_for_gpu(settings, "--device " + wanted.name + ": " + unseen);
    retire_earlier_results(settings, observer);
    throw;
  }
}

void describe_machine(const RunSettings& settings, Preparation& prepared) {
  RunRecord& run = prepared.record;
  describe_device(*prepared.device, run);
  if (run.device_name.empty()) run.device_name = run.machine.cpu;
  run.machine.gpu_uuid = prepared.device->uuid();
  prepared.nvml = std::make_unique<Nvml>(run.machine.gpu_uuid);
  describe_gpu(*prepared.nvml, run.machine);
  if (settings.device.name.empty() && run.device == "cpu") {
    run.machine.unusable_gpu =
        unseen_gpus() + default_device_notice(settings.device);  // Linux, macOS
  }
  if (!run.machine.unusable_gpu.empty()) run.warnings.push_back(run.machine.unusable_gpu);
  // An NVIDIA card on which the checks will have no fused path.
  if (!run.machine.gpu_uuid.empty() && prepared.device->runner() == nullptr) {
    run.warnings.push_back(prepared.device->no_runner_reason());
  }
}

}  // namespace

void fail_for_gpu(const RunSettings& settings, const std::string& why) {
  StopRecord stop;
  stop.cause = "unusable_gpu";
  stop.message = why;
  try {
    record_failed_start(settings, stop);
  } catch (const Error& error) {
    throw UnusableGpu(why + "; also, " + error.what());
  }
  throw UnusableGpu(why);
}

Preparation prepare_machine(const RunSettings& settings, RunObserver& observer) {
  Preparation prepared;
  prepared.record = begin_record(settings);
  prepared.device = open_device_of_run(settings, observer, prepared.record.warnings);
  describe_machine(settings, prepared);
  return prepared;
}

Preparation prepare_run(const RunSettings& settings, RunObserver& observer) {
  check_run_settings(settings);
  Preparation prepared = prepare_machine(settings, observer);
  for (const ModelDefinition& model : settings.models) {
    check_settings(model, settings.training, *prepared.device);
    prepared.definitions[model.name] = definition_json(model);
  }
  if (!settings.init.empty()) {
    const InitDirectory& init = prepared.init.emplace(settings.init, settings.training);
    for (const ModelDefinition& model : settings.models) {
      if (const auto weights = init.load(model)) {
        prepared.init_hashes[model.name] = weights_sha256(*weights);
      }
    }
    if (prepared.init_hashes.size() < settings.models.size()) init.check_writable();
  }
  return prepared;
}

}  // namespace lockstep::run
