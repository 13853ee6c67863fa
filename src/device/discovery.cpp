// Finding a device by its name, and describing it.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <cstdlib>

#include "device/device.h"
#include "device/device_name.h"
#include "device/precision.h"
#include "host/machine.h"
#include "host/memory.h"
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

c10::Device find_device(const std::string& name) {
  if (name.empty()) {
    if (count_of_type(at::kCUDA) > 0) return {at::kCUDA, 0};
    if (count_of_type(at::kXPU) > 0) return {at::kXPU, 0};
    return count_of_type(at::kMPS) > 0 ? at::kMPS : at::kCPU;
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

std::shared_ptr<Device> open_device(const DeviceSettings& wanted) {
  const c10::Device id = find_device(wanted.name);
  DeviceSettings settings = wanted;
  if (settings.threads <= 0) settings.threads = host::usable_cores();
  // LLVM's OpenMP threads would otherwise spin for 200 ms, into the next model's timing.
  setenv("KMP_BLOCKTIME", "1", 0);
  at::set_num_threads(settings.threads);
  host::keep_freed_memory();
  apply_precision_settings(settings);
  if (id.has_index()) at::accelerator::setDeviceIndex(id.index());
  at::zeros({1}, at::TensorOptions(id));  // starts the backend, or says why it cannot
  if (id.is_cuda() && !at::Context::hasROCM()) return open_cuda_device(id, settings);
  return std::make_shared<Device>(id, settings);
}

void describe_device(Device& device, RunRecord& run) {
  const c10::Device id = device.id();
  run.device = id.index() > 0 ? id.str() : c10::DeviceTypeName(id.type(), true);
  run.device_name = device.name();
  run.torch = TORCH_VERSION;
  const std::string compute = run.precision.compute;
  run.precision = precision_in_force(id, device.settings());
  run.precision.compute = compute;
  run.machine.instruction_set = kernels::cpu::chosen_instruction_set().name;
  run.machine.threads = device.settings().threads;
  run.machine.gpu = device.name();
  run.machine.peak_flops = device.peak_flops();
  if (id.is_cuda() && !at::Context::hasROCM()) {
    const long runtime = at::Context::versionCUDART();
    run.torch_cuda = fmt::format("{}.{}", runtime / 1000, runtime % 1000 / 10);
    if (at::Context::hasCuDNN()) run.machine.cudnn = std::to_string(at::Context::versionCuDNN());
  }
}

}  // namespace lockstep
