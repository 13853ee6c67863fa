#include "device/gpu_identity.h"

#include <cxxabi.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>

#include "device/device.h"
#include "support/test_device.h"

namespace lockstep {
namespace {

/// The members of `cudaDeviceProp` and `hipDeviceProp_t`, as far as all their versions agree.
struct PropertiesStart {
  std::array<char, 256> name = {"Made up"};
  std::array<unsigned char, 16> uuid = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255};
  std::array<size_t, 11> sizes = {};
  int major = 12, minor = 1;
  std::array<size_t, 2> alignments = {};
};

struct Cuda13Properties {
  PropertiesStart start;
  int multiprocessors = 0, integrated = 0;
};

/// CUDA 12's, which HIP's goes on from.
struct OlderProperties {
  PropertiesStart start;
  int overlap = 0, multiprocessors = 48, timeout = 0, integrated = 0;
  std::array<int, 190> others = {};
  std::array<char, 256> architecture = {"gfx90a:sramecc+:xnack-"};
};

/// On a LibTorch with the declarations of ATen/cuda/CUDAContextLight.h and ATen/xpu/XPUContext.h.
Card identify_made_up(GpuRuntime runtime, const void* properties) {
  static const void* of_second_gpu;
  of_second_gpu = properties;
  return identify_gpu(1, runtime, [&](const char* symbol) -> void* {
    const std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
    const std::string backend = runtime == GpuRuntime::kSycl ? "xpu" : "cuda";
    if (!name || name.get() != "at::" + backend + "::getDeviceProperties(signed char)") {
      return nullptr;
    }
    return reinterpret_cast<void*>(
        +[](c10::DeviceIndex index) { return index == 1 ? of_second_gpu : nullptr; });
  });
}

TEST(GpuIdentity, ComesFromLibTorchForEachVendor) {
  for (const bool integrated : {false, true}) {
    const Cuda13Properties newer = {.start = {}, .multiprocessors = 48, .integrated = integrated};
    const OlderProperties older = {.start = {}, .integrated = integrated};
    for (const Card& nvidia : {identify_made_up(GpuRuntime::kCuda13, &newer),
                               identify_made_up(GpuRuntime::kCuda12, &older)}) {
      EXPECT_EQ(nvidia.vendor, Vendor::kNvidia);
      EXPECT_EQ(nvidia.name, "Made up");
      EXPECT_EQ(nvidia.uuid, "GPU-00010203-0405-0607-0809-0a0b0c0d0eff");
      EXPECT_EQ(nvidia.version, 121);
      EXPECT_EQ(nvidia.integrated, integrated);
    }
    const Card amd = identify_made_up(GpuRuntime::kHip, &older);
    EXPECT_EQ(amd.name, "Made up");
    EXPECT_EQ(amd.uuid, "");
    EXPECT_STREQ(traits_of(amd).kind, "MI200");
    EXPECT_EQ(amd.integrated, integrated);
  }
  const std::string name = "Intel(R) Data Center GPU Max 1100";
  EXPECT_EQ(identify_made_up(GpuRuntime::kSycl, &name).name, name);
}

TEST(GpuIdentity, FallsBackToTheKindOfDevice) {
  const auto find_nothing = [](const char* /*symbol*/) { return nullptr; };
  EXPECT_EQ(identify_gpu(0, GpuRuntime::kHip, find_nothing).name, "ROCm device");
  EXPECT_EQ(identify_gpu(0, GpuRuntime::kSycl, find_nothing).name, "XPU device");
}

TEST(GpuIdentity, NamesARealGpu) {
  const auto device = cases::open_test_device();
  if (!device->id().is_cuda()) GTEST_SKIP() << "LOCKSTEP_TEST_DEVICE names no CUDA device";
  // In a build with nvcc, the device has asked the CUDA runtime instead.
  const Card gpu = identify_card(device->id());
  EXPECT_FALSE(gpu.name.ends_with(" device")) << gpu.name;
  EXPECT_EQ(gpu.name, device->name());
  EXPECT_EQ(gpu.uuid, device->uuid());
  EXPECT_EQ(gpu.version, device->card().version);
  EXPECT_EQ(gpu.integrated, device->card().integrated);
}

}  // namespace
}  // namespace lockstep
