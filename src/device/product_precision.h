#pragma once

#include <string>

#include "device/device.h"

namespace lockstep {

/// Runs `pass`, which is of the reference path, and names the narrowest precision that its products
/// were allowed: fp32, tf32, bf16 or fp16. cuDNN's TF32 counts only if the pass called cuDNN.
std::string product_precision(const Device& device, Precision precision, const Device::Work& pass);

}  // namespace lockstep
