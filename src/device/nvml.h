#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/results.h"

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
  std::string pci_address() const;
  /// As printed on the board. Consumer cards have none.
  std::string serial() const;
  /// Nothing on a card without ECC.
  std::optional<EccCounts> ecc_counts() const;
  bool sees_clocks() const { return gpu_ != nullptr && read_reasons_ != nullptr; }
  /// What is holding the clocks down at this moment. Idling and set clocks do not count.
  std::vector<std::string> throttle_reasons() const;
  double power_limit_watts() const;
  /// Without its time and its probe.
  SensorReading read_sensors() const;

 private:
  /// Calls one of NVML's functions on our GPU. False if either is absent, or the call fails.
  template <typename... Arguments>
  bool ask(const char* function, Arguments... arguments) const;

  /// For a function that ends in a pointer to its answer. NaN if there is none.
  template <typename... Arguments>
  double ask_number(const char* function, Arguments... arguments) const;
  double watts() const;

  void* library_ = nullptr;
  int (*shut_down_)() = nullptr;
  int (*read_reasons_)(void* gpu, unsigned long long* bits) = nullptr;
  void* gpu_ = nullptr;
  std::string driver_;
};

}  // namespace lockstep
