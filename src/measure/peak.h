#pragma once

#include <string>

#include "device/device.h"

namespace lockstep::measure {

/// Sets the speed against the most FLOPs a second that the device reaches in fp32, tf32, bf16 or
/// fp16. A device without faster units for a narrow precision has its fp32 peak there too.
void relate_to_peak(Speed& speed, Device& device, const std::string& precision);

}  // namespace lockstep::measure
