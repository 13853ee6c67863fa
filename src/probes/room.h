#pragma once

// How much memory the probes may take.

#include <cstdint>
#include <optional>
#include <string>

#include "probes/probe.h"

namespace lockstep::probes {

struct DeviceMemory {
  int64_t free = 0;
  int64_t total = 0;
};

/// Nothing where the device works in the host's memory.
std::optional<DeviceMemory> own_memory(const Device& device);

/// Of the device, or of the host whose memory it works in.
int64_t total_memory(const Device& device);

struct Room {
  int64_t bytes = 0;            // that `--memory` allows
  std::optional<int64_t> free;  // nothing if the system does not say
};

/// Gives LibTorch's cached memory back first. Throws `OutOfMemory`, which names the limit, if the
/// request cannot be met. It allocates nothing, so it can check a request before any probe runs.
Room room_for(Device& device, const MemoryRequest& request);

/// "0.5 GiB".
std::string size_text(int64_t bytes);

}  // namespace lockstep::probes
