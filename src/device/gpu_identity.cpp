#include "device/gpu_identity.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

namespace lockstep {
namespace {

/// The first members of both `cudaDeviceProp` and `hipDeviceProp_t`.
struct CudaProperties {
  std::array<char, 256> name;
  std::array<unsigned char, 16> uuid;
};

/// The first member of `c10::xpu::DeviceProp`.
struct XpuProperties {
  std::string name;
};

/// Calls `at::cuda::getDeviceProperties` or its like. Null if this LibTorch has none.
template <typename Properties>
const Properties* properties_of(c10::Device id, void* function) {
  if (function == nullptr) return nullptr;
  return reinterpret_cast<const Properties* (*)(c10::DeviceIndex)>(function)(id.index());
}

std::string nvidia_uuid(const std::array<unsigned char, 16>& bytes) {
  std::string text = "GPU";
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", bytes[i]);
  }
  return text;
}

}  // namespace

void* find_loaded_symbol(const char* name) {
  return ::dlsym(RTLD_DEFAULT, name);
}

GpuIdentity identify_gpu(c10::Device id, bool is_rocm, const FindSymbol& find) {
  GpuIdentity gpu;
  if (id.is_xpu()) {
    void* function = find("_ZN2at3xpu19getDevicePropertiesEa");
    if (const auto* xpu = properties_of<XpuProperties>(id, function)) gpu.name = xpu->name;
  } else {
    void* function = find("_ZN2at4cuda19getDevicePropertiesEa");
    if (const auto* cuda = properties_of<CudaProperties>(id, function)) {
      gpu = {cuda->name.data(), is_rocm ? "" : nvidia_uuid(cuda->uuid)};
    }
  }
  if (gpu.name.empty()) gpu.name = (is_rocm ? "ROCm" : c10::DeviceTypeName(id.type())) + " device";
  return gpu;
}

}  // namespace lockstep
