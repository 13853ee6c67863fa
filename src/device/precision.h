#pragma once

#include <c10/core/Device.h>

#include "lockstep/training.h"
#include "records/manifest.h"

namespace lockstep {

/// What LibTorch lets its products narrow.
struct Narrowing {
  bool matmul_tf32, cudnn_tf32, fp16_sums, bf16_sums;
};

/// For the whole process.
void apply_precision_settings(const DeviceSettings& settings);
/// The settings in force, as LibTorch reports them.
PrecisionRecord precision_in_force(c10::Device id, const DeviceSettings& settings);

/// While it lives, LibTorch keeps partial sums in float32, and narrows factors to TF32 only if
/// told.
class ExactSums {
 public:
  explicit ExactSums(bool tf32 = false);
  ExactSums(const ExactSums&) = delete;
  ExactSums& operator=(const ExactSums&) = delete;
  ~ExactSums();

 private:
  Narrowing before_;
};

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
