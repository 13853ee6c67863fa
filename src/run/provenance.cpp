#include "run/provenance.h"

#include <fmt/format.h>

#include <array>
#include <chrono>

#include "checks/standing.h"
#include "core/version.h"
#include "host/float_mode.h"
#include "host/machine.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "results/earlier_run.h"
#include "results/run_directory.h"
#include "run/burn_in.h"
#include "train/checks.h"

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

Manifest describe_request(const RunSettings& settings) {
  const TrainingSettings& training = settings.training;
  Manifest run = training::known_answer_request(training);
  run.torch_dimensions = kZooVersion;
  if (settings.data_parallel) {
    run.data_parallel = {"", "", training.check_every, settings.rank_timeout_seconds};
  }
  run.precision.compute = kPrecisionNames.at(static_cast<size_t>(training.precision));
  run.kernels = kKernelsNames.at(static_cast<size_t>(training.kernels));
  run.graph = training.graph;
  run.verify = training.verify;
  if (training.verify) run.audit_steps = training.audit_steps;
  run.device_requested = settings.device.name;
  run.size = settings.size;
  run.share_gpus = settings.share_gpus;
  run.init_directory = settings.init.string();
  for (const ModelDefinition& model : settings.models) run.requested.push_back(model.name);
  run.burn_in = requested_burn_in(settings);
  return run;
}

void describe_host(Manifest& run) {
  run.platform = host::platform_name();
  run.build = build_record();
  run.machine.host = host::host_name();
  run.machine.cpu = host::cpu_model();
  run.machine.float_mode = host::float_mode();
  if (!kIsOptimised) {
    run.warnings.emplace_back("this is a debug build, so its timings are too slow to quote");
  }
}

}  // namespace

Manifest begin_record(const RunSettings& settings) {
  return begin_record(describe_request(settings), settings.launch);
}

Manifest begin_record(Manifest run, const std::optional<Launch>& launch) {
  run.run_id = ranks::random_id();
  run.started = host::utc_now();
  run.started_unix =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  run.complete = false;
  if (launch) {
    run.rank = launch->rank;
    run.launch = launch->record;
  }
  describe_host(run);
  return run;
}

void describe_gpu(const Nvml& nvml, MachineRecord& machine) {
  machine.gpu_uuid = nvml.uuid();
  machine.driver = nvml.driver();
  machine.gpu_pci = nvml.pci_address();
  machine.gpu_serial = nvml.serial();
  machine.ecc_before = nvml.ecc_counts();
}

std::vector<std::string> ecc_warnings(const MachineRecord& machine) {
  const auto [corrected, uncorrected] = checks::new_ecc_errors(machine).value_or(EccCounts{});
  if (corrected <= 0 && uncorrected <= 0) return {};
  return {fmt::format("the GPU's memory had ECC errors in this run: {} corrected, {} uncorrected",
                      corrected, uncorrected)};
}

Manifest record_failed_start(const RunSettings& settings, const StopRecord& stop) {
  Manifest run = begin_record(settings);
  run.stop = stop;
  if (stop.cause == "unusable_gpu") run.machine.unusable_gpu = stop.message;
  const std::filesystem::path path = ranks::result_directory(settings);
  if (settings.resume && results::is_present(path / results::kManifestFile)) return run;
  results::RunDirectory directory(path);
  run.earlier_failures = directory.earlier_failures();
  directory.write_manifest(run);
  if (settings.keep) directory.prune(*settings.keep, run);
  return run;
}

void record_failed_start(const RunSettings& settings, const char* cause, const std::string& why) {
  StopRecord stop;
  stop.cause = cause;
  stop.message = why;
  record_failed_start(settings, stop);
}

}  // namespace lockstep::run
