#include "device/product_precision.h"

#include <algorithm>

#include "device/operator_log.h"
#include "device/precision.h"

namespace lockstep {

std::string product_precision(const Device& device, Precision precision, const Device::Work& pass) {
  // `--tf32 off` means fp32, whatever LibTorch then reports.
  if (precision != Precision::kFp32 || !device.has_tf32() || device.settings().tf32 == Tf32::kOff) {
    pass();
    if (precision == Precision::kFp16) return device.traits().flushes_fp16 ? "bf16" : "fp16";
    return precision == Precision::kBf16 ? "bf16" : "fp32";
  }
  const OperatorLog log;
  pass();
  const std::vector<OperatorLog::Call> calls = log.calls();
  const bool cudnn = std::any_of(calls.begin(), calls.end(), [](const OperatorLog::Call& call) {
    return call.name == "aten::_cudnn_rnn" || call.name.starts_with("aten::cudnn_conv");
  });
  const PrecisionRecord flags = precision_in_force(device.id(), device.settings());
  return flags.matmul_tf32 == true || (flags.cudnn_tf32 == true && cudnn) ? "tf32" : "fp32";
}

}  // namespace lockstep
