#pragma once

#include <string>

namespace lockstep {

class Device;

/// "GPU-...", as NVIDIA's tools print it; empty for other devices.
std::string gpu_uuid(const Device& device);

}  // namespace lockstep
