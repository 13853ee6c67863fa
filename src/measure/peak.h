#pragma once

#include <string>

#include "device/device.h"
#include "records/item.h"

namespace lockstep::measure {

/// Sets the speed against the most FLOPs a second that the device reaches in fp32, tf32, bf16 or
/// fp16. Where a device only imitates a narrow type, that is far less than in fp32.
void relate_to_peak(Speed& speed, Device& device, const std::string& precision);

}  // namespace lockstep::measure
