#pragma once

// Asks LibTorch what a GPU is. Its headers for that need the vendor's toolkit, so the functions are
// looked up by name at run time, and a few members of what they return are read by their offsets.

#include <c10/core/Device.h>

#include <functional>
#include <span>
#include <string>

#include "device/card_traits.h"

namespace lockstep {

Card identify_card(c10::Device id);

/// What LibTorch was built with, which decides the layout of a GPU's properties.
enum class GpuRuntime : uint8_t { kCuda12, kCuda13, kHip, kSycl };

/// `find` gives the address of a symbol, or null. A GPU without a name gets one like "XPU device".
Card identify_gpu(c10::DeviceIndex index, GpuRuntime runtime,
                  const std::function<void*(const char* name)>& find);

std::string nvidia_uuid(std::span<const char, 16> bytes);

}  // namespace lockstep
