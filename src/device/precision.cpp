#include "device/precision.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

namespace lockstep {
namespace {

Narrowing narrowing_allowed() {
  constexpr auto kNarrow = at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK;
  const at::Context& context = at::globalContext();
  return {context.allowTF32CuBLAS(), context.allowTF32CuDNN(),
          context.allowFP16ReductionCuBLAS() == kNarrow,
          context.allowBF16ReductionCuBLAS() == kNarrow};
}

void allow_narrowing(const Narrowing& narrowing) {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(narrowing.matmul_tf32);
  context.setAllowTF32CuDNN(narrowing.cudnn_tf32);
  context.setAllowFP16ReductionCuBLAS(narrowing.fp16_sums);
  context.setAllowBF16ReductionCuBLAS(narrowing.bf16_sums);
}

}  // namespace

void apply_precision_settings(const DeviceSettings& settings) {
  at::globalContext().setUserEnabledCuDNN(settings.cudnn);
  if (settings.tf32 == Tf32::kTorch) return;
  Narrowing narrowing = narrowing_allowed();
  narrowing.matmul_tf32 = narrowing.cudnn_tf32 = settings.tf32 == Tf32::kOn;
  allow_narrowing(narrowing);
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
  const Narrowing narrowing = narrowing_allowed();
  record.cudnn_tf32 = narrowing.cudnn_tf32;
  record.matmul_tf32 = narrowing.matmul_tf32;
  record.cudnn_enabled = at::globalContext().userEnabledCuDNN();
  return record;
}

ExactSums::ExactSums(bool tf32) : before_(narrowing_allowed()) {
  allow_narrowing({tf32, tf32, false, false});
}

ExactSums::~ExactSums() {
  allow_narrowing(before_);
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
