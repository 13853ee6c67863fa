#include "device/precision.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

namespace lockstep {

void apply_precision_settings(const DeviceSettings& settings) {
  at::Context& context = at::globalContext();
  context.setUserEnabledCuDNN(settings.cudnn);
  if (settings.tf32 == Tf32::kTorch) return;
  context.setAllowTF32CuBLAS(settings.tf32 == Tf32::kOn);
  context.setAllowTF32CuDNN(settings.tf32 == Tf32::kOn);
}

PrecisionRecord precision_in_force(c10::Device id, const DeviceSettings& settings) {
  PrecisionRecord record;
  record.tf32_requested = settings.tf32 == Tf32::kTorch ? "torch"
                          : settings.tf32 == Tf32::kOn  ? "on"
                                                        : "off";
  if (!id.is_cuda()) {
    record.note = "TF32 and cuDNN are CUDA's; they have no effect on this device";
    return record;
  }
  const at::Context& context = at::globalContext();
  record.cudnn_tf32 = context.allowTF32CuDNN();
  record.matmul_tf32 = context.allowTF32CuBLAS();
  record.cudnn_enabled = context.userEnabledCuDNN();
  return record;
}

Autocast::Autocast(c10::DeviceType type, Precision precision)
    : type_(type), on_(precision != Precision::kFp32) {
  if (!on_) return;
  at::autocast::set_autocast_dtype(type, precision == Precision::kBf16 ? at::kBFloat16 : at::kHalf);
  at::autocast::set_autocast_cache_enabled(false);  // a cached cast would go stale in a graph
  at::autocast::set_autocast_enabled(type, true);
}

Autocast::~Autocast() {
  if (on_) at::autocast::set_autocast_enabled(type_, false);
}

}  // namespace lockstep
