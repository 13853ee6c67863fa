#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// Read-only questions to NVIDIA's management library about one GPU. The library comes with the
/// driver and is loaded at run time; without it, or without that GPU, every answer is empty.
class Nvml {
 public:
  explicit Nvml(const std::string& gpu_uuid, const char* library = "libnvidia-ml.so.1");
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  const std::string& driver() const { return driver_; }
  bool sees_clocks() const { return gpu_ != nullptr && read_reasons_ != nullptr; }
  /// What is holding the clocks down at this moment. Idling and set clocks do not count.
  std::vector<std::string> throttle_reasons() const;

 private:
  void* library_ = nullptr;
  int (*shut_down_)() = nullptr;
  int (*read_reasons_)(void* gpu, unsigned long long* bits) = nullptr;
  void* gpu_ = nullptr;
  std::string driver_;
};

}  // namespace lockstep
