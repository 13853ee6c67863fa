#pragma once

#include <c10/core/Device.h>

#include <string>

#include "lockstep/training.h"
#include "records/manifest.h"

namespace lockstep {

/// Fills in what a manifest says of the device, LibTorch and the precision settings in force.
/// Measuring the device's peak rate takes about a tenth of a second, once.
void describe_device(Device& device, Manifest& run);
/// The part of that which runs nothing on the device.
void name_device(c10::Device id, const std::string& name, Manifest& run);

/// What to tell the user if these settings take the default device, and it is the CPU because the
/// GPU that LibTorch reports does not work. Otherwise empty.
std::string default_device_notice(const DeviceSettings& settings);

}  // namespace lockstep
