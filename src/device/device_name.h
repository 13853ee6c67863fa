#pragma once

#include <optional>
#include <string>

namespace lockstep {

struct DeviceName {
  std::string kind;  // cpu, cuda, mps or xpu
  std::optional<int> index;
};

/// Checks the spelling, and not whether the device is present. Throws `Error`.
DeviceName parse_device_name(const std::string& text);

}  // namespace lockstep
