#include "device/gpu_identity.h"

#include <ATen/Context.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <cstring>

namespace lockstep {
namespace {

/// `properties` is a `cudaDeviceProp` or a `hipDeviceProp_t`. Both start with the name.
void read_properties(const char* properties, GpuRuntime runtime, Card& card) {
  constexpr size_t kUuid = 256, kMajor = 360, kMinor = 364, kGfxName = 1160;
  const auto number_at = [&](size_t offset) {
    int number = 0;
    std::memcpy(&number, properties + offset, sizeof number);
    return number;
  };
  card.name = properties;
  card.integrated = number_at(runtime == GpuRuntime::kCuda13 ? 388 : 396) != 0;
  if (runtime == GpuRuntime::kHip) {
    // As in "gfx90a:sramecc+:xnack-".
    card.version = static_cast<int>(std::strtoul(properties + kGfxName + 3, nullptr, 16));
  } else {
    card.version = 10 * number_at(kMajor) + number_at(kMinor);
    card.uuid = nvidia_uuid(std::span<const char, 16>(properties + kUuid, 16));
  }
}

int darwin_version() {
  utsname names = {};
  ::uname(&names);
  char* dot = nullptr;
  const long major = std::strtol(names.release, &dot, 10);
  return static_cast<int>(100 * major + std::strtol(dot + 1, nullptr, 10));
}

}  // namespace

std::string nvidia_uuid(std::span<const char, 16> bytes) {
  std::string text = "GPU";
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(bytes[i]));
  }
  return text;
}

Card identify_gpu(c10::DeviceIndex index, GpuRuntime runtime,
                  const std::function<void*(const char*)>& find) {
  const bool xpu = runtime == GpuRuntime::kSycl, rocm = runtime == GpuRuntime::kHip;
  Card card = {xpu ? Vendor::kIntel : rocm ? Vendor::kAmd : Vendor::kNvidia};
  // `at::cuda::getDeviceProperties` serves AMD's GPUs too.
  if (void* function =
          find(xpu ? "_ZN2at3xpu19getDevicePropertiesEa" : "_ZN2at4cuda19getDevicePropertiesEa")) {
    const void* properties = reinterpret_cast<const void* (*)(c10::DeviceIndex)>(function)(index);
    if (xpu) {
      card.name = *static_cast<const std::string*>(properties);  // its first member
    } else {
      read_properties(static_cast<const char*>(properties), runtime, card);
    }
  }
  if (card.name.empty()) card.name = xpu ? "XPU device" : rocm ? "ROCm device" : "CUDA device";
  return card;
}

Card identify_card(c10::Device id) {
  if (id.is_mps()) return {Vendor::kApple, darwin_version(), /*integrated=*/true};
  if (!id.is_cuda() && !id.is_xpu()) return {Vendor::kCpu, 0, /*integrated=*/true};
  const GpuRuntime runtime = id.is_xpu()                            ? GpuRuntime::kSycl
                             : at::Context::hasROCM()               ? GpuRuntime::kHip
                             : at::Context::versionCUDART() < 13000 ? GpuRuntime::kCuda12
                                                                    : GpuRuntime::kCuda13;
  return identify_gpu(id.index(), runtime,
                      [](const char* name) { return ::dlsym(RTLD_DEFAULT, name); });
}

}  // namespace lockstep
