#pragma once

#include <string>

#include "lockstep/training.h"

namespace lockstep {

/// What to tell the user if these settings take the default device, and it is the CPU because the
/// GPU that LibTorch reports does not work. Otherwise empty.
std::string default_device_notice(const DeviceSettings& settings);

}  // namespace lockstep
