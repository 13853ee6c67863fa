#include "device/gpu_identity.h"

#include <cxxabi.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>

#include "device/device.h"
#include "support/test_device.h"

namespace lockstep {
namespace {

struct CudaProperties {
  std::array<char, 256> name;
  std::array<unsigned char, 16> uuid;
};

const CudaProperties* cuda_properties(c10::DeviceIndex index) {
  static const std::array<CudaProperties, 2> gpus = {
      {{{""}, {}}, {{"Second"}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255}}}};
  return &gpus.at(index);
}

const std::string* xpu_properties(c10::DeviceIndex /*index*/) {
  static const std::string name = "Intel(R) Data Center GPU Max 1100";
  return &name;
}

/// A LibTorch with the declarations of ATen/cuda/CUDAContextLight.h and ATen/xpu/XPUContext.h.
void* find_mock(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  const std::string name = demangled ? demangled.get() : "";
  if (name == "at::cuda::getDeviceProperties(signed char)") {
    return reinterpret_cast<void*>(cuda_properties);
  }
  if (name == "at::xpu::getDeviceProperties(signed char)") {
    return reinterpret_cast<void*>(xpu_properties);
  }
  return nullptr;
}

TEST(GpuIdentity, ComesFromLibTorchForEachVendor) {
  const GpuIdentity nvidia = identify_gpu({c10::kCUDA, 1}, false, find_mock);
  EXPECT_EQ(nvidia.name, "Second");
  EXPECT_EQ(nvidia.uuid, "GPU-00010203-0405-0607-0809-0a0b0c0d0eff");
  const GpuIdentity amd = identify_gpu({c10::kCUDA, 1}, true, find_mock);
  EXPECT_EQ(amd.name, "Second");
  EXPECT_EQ(amd.uuid, "");
  EXPECT_EQ(identify_gpu({c10::kXPU, 0}, false, find_mock).name, *xpu_properties(0));
}

TEST(GpuIdentity, FallsBackToTheKindOfDevice) {
  EXPECT_EQ(identify_gpu({c10::kCUDA, 0}, true, find_mock).name, "ROCm device");
  const auto find_nothing = [](const char* /*symbol*/) { return nullptr; };
  EXPECT_EQ(identify_gpu({c10::kXPU, 0}, false, find_nothing).name, "XPU device");
}

TEST(GpuIdentity, NamesARealGpu) {
  const auto device = cases::open_test_device();
  if (!device->id().is_cuda()) GTEST_SKIP() << "LOCKSTEP_TEST_DEVICE names no CUDA device";
  // In a build with nvcc, the device has asked the CUDA runtime instead.
  const GpuIdentity gpu = identify_gpu(device->id(), device->uuid().empty());
  EXPECT_FALSE(gpu.name.ends_with(" device")) << gpu.name;
  EXPECT_EQ(gpu.name, device->name());
  EXPECT_EQ(gpu.uuid, device->uuid());
}

}  // namespace
}  // namespace lockstep
