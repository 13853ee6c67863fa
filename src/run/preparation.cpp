#include "run/preparation.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/version.h"
#include "device/discovery.h"
#include "device/gpu_uuid.h"
#include "host/float_mode.h"
#include "host/machine.h"
#include "lockstep/error.h"
#include "ranks/launch.h"
#include "results/earlier_run.h"
#include "results/run_directory.h"
#include "run/burn_in.h"
#include "run/model_names.h"

namespace lockstep::run {
namespace {

/// The version of torch-dimensions whose zoo this is. Its compare.py reads the key.
constexpr const char* kZooVersion = "0.3.1";
// In the order of their enumerations.
constexpr std::array kKernelsNames = {"auto", "fused", "reference"};
constexpr std::array kPrecisionNames = {"fp32", "bf16", "fp16"};

#ifdef __OPTIMIZE__
constexpr bool kIsOptimised = true;
#else
constexpr bool kIsOptimised = false;
#endif

void check_run_settings(const RunSettings& settings) {
  if (settings.out.empty()) throw Error("--out needs the name of a directory");
  if (settings.models.empty()) throw Error("there is no model to train");
  if (settings.repeat < 1) throw Error("--repeat must be at least 1");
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
  warnings = ranks::launch_warnings(launch, gpus);
  if (gpus <= 1) return open_device(wanted);
  const auto open = [&](const std::string& kind) {
    DeviceSettings local = wanted;
    local.name = fmt::format("{}:{}", kind, launch.rank.local_rank % gpus);
    return open_device(local);
  };
  if (!wanted.name.empty()) return open(wanted.name);
  try {
    return open("cuda");
  } catch (const Error& as_cuda) {
    try {
      return open("xpu");
    } catch (const Error&) {
      throw as_cuda;
    }
  }
}

/// A rank whose GPU has gone must not leave an earlier launch's pass standing in its place.
std::shared_ptr<Device> open_device_of_rank(const RunSettings& settings, RunObserver& observer,
                                            std::vector<std::string>& warnings) {
  try {
    return open_local_device(settings.device, *settings.launch, warnings);
  } catch (const Error&) {
    if (!settings.resume &&
        results::is_present(ranks::result_directory(settings) / results::kManifestFile)) {
      const results::RunDirectory directory(ranks::result_directory(settings), /*resume=*/false);
      if (directory.moved_to()) {
        observer.on_notice("moved the earlier results to " + directory.moved_to()->string());
      }
    }
    throw;
  }
}

void describe_request(const RunSettings& settings, RunRecord& run) {
  const TrainingSettings& training = settings.training;
  run.numerics_version = kNumericsVersion;
  run.torch_dimensions = kZooVersion;
  run.seed = training.seed;
  run.steps = training.steps;
  run.batch = training.batch;
  run.t_len = training.t_len;
  run.precision.compute = kPrecisionNames.at(static_cast<size_t>(training.precision));
  run.kernels = kKernelsNames.at(static_cast<size_t>(training.kernels));
  run.graph = training.graph;
  run.verify = training.verify;
  run.size = settings.size;
  run.init_directory = settings.init.string();
  run.complete = false;
  for (const ModelDefinition& model : settings.models) run.requested.push_back(model.name);
  if (settings.launch) run.rank = settings.launch->rank;
  if (asks_for_burn_in(settings)) run.burn_in = BurnInRecord();
}

void describe_host(const Nvml& nvml, RunRecord& run) {
  run.platform = host::platform_name();
  run.started = host::utc_now();
  run.build = build_record();
  run.machine.host = host::host_name();
  run.machine.cpu = host::cpu_model();
  run.machine.float_mode = host::float_mode();
  run.machine.driver = nvml.driver();
  if (run.device_name.empty()) run.device_name = run.machine.cpu;
  if (!kIsOptimised) {
    run.warnings.emplace_back("this is a debug build, so its timings are too slow to quote");
  }
}

}  // namespace

Preparation prepare_run(const RunSettings& settings, RunObserver& observer) {
  check_run_settings(settings);
  Preparation prepared;
  prepared.device = settings.launch
                        ? open_device_of_rank(settings, observer, prepared.record.warnings)
                        : open_device(settings.device);
  if (const std::string notice = default_device_notice(settings.device); !notice.empty()) {
    observer.on_notice(notice);
  }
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
  prepared.nvml = std::make_unique<Nvml>(gpu_uuid(*prepared.device));
  describe_device(*prepared.device, prepared.record);
  describe_request(settings, prepared.record);
  describe_host(*prepared.nvml, prepared.record);
  return prepared;
}

}  // namespace lockstep::run
