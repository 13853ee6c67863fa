// Finding a device by its name, and describing it.

#include "device/discovery.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <torch/version.h>

#include "core/text.h"
#include "device/device.h"
#include "device/device_name.h"
#include "device/precision.h"
#include "device/unusable_gpu.h"
#include "host/cores.h"
#include "host/memory.h"
#include "host/threads.h"
#include "kernels/cpu/instruction_set.h"
#include "lockstep/error.h"

namespace lockstep {
namespace {

int count_of_type(c10::DeviceType type) {
  if (type == at::kCPU) return 1;
  const bool present = type == at::kCUDA  ? at::hasCUDA()
                       : type == at::kXPU ? at::hasXPU()
                                          : at::hasMPS();
  if (!present) return 0;
  return type == at::kMPS ? 1 : at::accelerator::deviceCount();
}

/// Starts the backend with one allocation and one kernel. Returns why that failed, if it did.
std::string start_backend(c10::Device id) {
  try {
    if (id.has_index()) at::accelerator::setDeviceIndex(id.index());
    at::zeros({1}, at::TensorOptions(id)).add(1).cpu();
    return {};
  } catch (const std::exception& error) {
    return first_line(error.what());
  }
}

c10::Device find_device(const std::string& name) {
  if (name.empty()) {
    if (count_of_type(at::kCUDA) > 0) return {at::kCUDA, 0};
    if (count_of_type(at::kXPU) > 0) return {at::kXPU, 0};
    // A virtual Mac, such as a hosted runner, reports a GPU on which nothing can be allocated.
    return count_of_type(at::kMPS) > 0 && start_backend(at::kMPS).empty() ? at::kMPS : at::kCPU;
  }
  const DeviceName parsed = parse_device_name(name);
  const c10::DeviceType type = c10::Device(parsed.kind).type();
  if (type == at::kCPU) return at::kCPU;
  const int index = parsed.index.value_or(0);
  const int count = count_of_type(type);
  if (index >= count) {
    throw Error(fmt::format("the device {} is not present: LibTorch {} sees {} of that kind", name,
                            TORCH_VERSION, count));
  }
  return {type, static_cast<c10::DeviceIndex>(type == at::kMPS ? -1 : index)};
}

}  // namespace

int gpu_count() {
  return count_of_type(at::kCUDA) + count_of_type(at::kXPU);
}

std::string default_device_notice(const DeviceSettings& settings) {
  if (!settings.name.empty() || count_of_type(at::kMPS) == 0) return {};
  const std::string problem = start_backend(at::kMPS);
  return problem.empty() ? "" : "MPS is reported but cannot be used: " + problem;
}

std::shared_ptr<Device> open_device(const DeviceSettings& wanted) {
  host::settle_openmp();
  const c10::Device id = find_device(wanted.name);
  DeviceSettings settings = wanted;
  if (settings.threads <= 0) settings.threads = host::usable_cores();
  constexpr int kPools = 3;  // ours, OpenMP's and LibTorch's pthreadpool
  host::check_threads_can_start(settings.threads, kPools);
  at::set_num_threads(settings.threads);
  host::keep_freed_memory();
  apply_precision_settings(settings);
  if (const std::string problem = start_backend(id); !problem.empty()) {
    const std::string message = fmt::format("the device {} cannot be used with LibTorch {}: {}",
                                            id.str(), TORCH_VERSION, problem);
    if (id.is_cpu()) throw Error(message);
    throw UnusableGpu(message);
  }
  if (id.is_cuda() && !at::Context::hasROCM()) return open_cuda_device(id, settings);
  return std::make_shared<Device>(id, settings);
}

void describe_device(Device& device, Manifest& run) {
  name_device(device.id(), device.name(), run);
  const std::string compute = run.precision.compute;
  run.precision = precision_in_force(device.id(), device.settings());
  run.precision.compute = compute;
  run.machine.instruction_set = kernels::cpu::chosen_instruction_set().name;
  run.machine.threads = device.settings().threads;
  run.machine.peak_flops = device.peak_flops();
}

void name_device(c10::Device id, const std::string& name, Manifest& run) {
  run.device = id.index() > 0 ? id.str() : c10::DeviceTypeName(id.type(), true);
  run.device_name = run.machine.gpu = name;
  run.torch = TORCH_VERSION;
  if (id.is_cuda() && !at::Context::hasROCM()) {
    const long runtime = at::Context::versionCUDART();
    run.torch_cuda = fmt::format("{}.{}", runtime / 1000, runtime % 1000 / 10);
    if (at::Context::hasCuDNN()) run.machine.cudnn = std::to_string(at::Context::versionCuDNN());
  }
}

}  // namespace lockstep
