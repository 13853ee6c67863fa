#pragma once

#include <c10/core/Device.h>

#include "lockstep/training.h"

namespace lockstep {

/// For the whole process.
void apply_precision_settings(const DeviceSettings& settings);
/// The settings in force, as LibTorch reports them.
PrecisionRecord precision_in_force(c10::Device id, const DeviceSettings& settings);

/// LibTorch's autocast, on this thread, while it lives. `Precision::kFp32` leaves it off.
class Autocast {
 public:
  Autocast(c10::DeviceType type, Precision precision);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  c10::DeviceType type_;
  bool on_;
};

}  // namespace lockstep
