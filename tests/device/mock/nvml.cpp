// Stands in for NVIDIA's management library, with one GPU that is hot and one that is idle.

#include <cstdio>
#include <cstring>

namespace {

constexpr int kNotSupported = 3;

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

int nvmlDeviceGetPciInfo_v3(void* /*gpu*/, void* info) {
  constexpr int kOffsetOfBusId = 36;
  std::snprintf(static_cast<char*>(info) + kOffsetOfBusId, 32, "00000000:3B:00.0");
  return 0;
}

int nvmlDeviceGetSerial(void* gpu, char* text, unsigned size) {
  if (gpu == &idle_gpu) return kNotSupported;
  std::snprintf(text, size, "1650123");
  return 0;
}

/// The hot GPU corrects one more error each time that it is asked.
int nvmlDeviceGetTotalEccErrors(void* gpu, int kind, int counter, unsigned long long* count) {
  static unsigned long long corrected = 0;
  if (gpu == &idle_gpu || counter != 1) return kNotSupported;
  *count = kind == 0 ? ++corrected : 7;
  return 0;
}

int nvmlDeviceGetEnforcedPowerLimit(void* /*gpu*/, unsigned* milliwatts) {
  *milliwatts = 700'000;
  return 0;
}

int nvmlDeviceGetPowerUsage(void* /*gpu*/, unsigned* milliwatts) {
  *milliwatts = 75'000;
  return 0;
}

/// Only the hot GPU knows its power of the moment.
int nvmlDeviceGetFieldValues(void* gpu, int /*count*/, void* field) {
  constexpr int kStatusWord = 7, kValueWord = 8;
  auto* words = static_cast<unsigned*>(field);
  words[kStatusWord] = gpu == &hot_gpu && words[0] == 186 ? 0 : kNotSupported;
  words[kValueWord] = 691'500;
  return 0;
}

int nvmlDeviceGetTemperature(void* /*gpu*/, int /*sensor*/, unsigned* celsius) {
  *celsius = 88;
  return 0;
}

int nvmlDeviceGetClockInfo(void* /*gpu*/, int clock, unsigned* megahertz) {
  *megahertz = clock == 1 ? 1410 : 3201;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* gpu, unsigned long long* reasons) {
  *reasons = *static_cast<unsigned long long*>(gpu);
  return 0;
}
}
