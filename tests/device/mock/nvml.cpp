// Stands in for NVIDIA's management library, with one GPU that is hot and one that is idle.

#include <cstdio>
#include <cstring>

namespace {

unsigned long long hot_gpu = 0x40 | 0x04;
unsigned long long idle_gpu = 0x01 | 0x02;

}  // namespace

extern "C" {

int nvmlInit_v2() {
  return 0;
}

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "580.1");
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, void** gpu) {
  constexpr int kNotFound = 6;
  if (std::strcmp(uuid, "GPU-hot") != 0 && std::strcmp(uuid, "GPU-idle") != 0) return kNotFound;
  *gpu = std::strcmp(uuid, "GPU-hot") == 0 ? &hot_gpu : &idle_gpu;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* gpu, unsigned long long* reasons) {
  *reasons = *static_cast<unsigned long long*>(gpu);
  return 0;
}
}
