#include "probes/room.h"

#include <ATen/DeviceAccelerator.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "device/device.h"
#include "host/limits.h"
#include "lockstep/error.h"

namespace lockstep::probes {
namespace {

constexpr double kUsualShare = 0.9;
// The host's memory is everyone's, and the system kills a process that takes too much of it.
constexpr int64_t kModestBytes = int64_t{512} << 20;
constexpr double kModestShare = 0.25;

int64_t share_of(int64_t bytes, double share) {
  return std::llround(share * static_cast<double>(bytes));
}

}  // namespace

std::optional<DeviceMemory> own_memory(const Device& device) {
  if (device.card().integrated) return std::nullopt;
  const auto [free, total] = at::accelerator::getMemoryInfo(device.id().index());
  return DeviceMemory{static_cast<int64_t>(free), static_cast<int64_t>(total)};
}

Room room_for(const Round& round) {
  round.device.reset_memory();
  const std::optional<DeviceMemory> own = own_memory(round.device);
  const std::optional<int64_t> free = own ? own->free : host::available_bytes();
  const auto [share, bytes] = round.memory;
  if (bytes) {
    if (free && *bytes > share_of(*free, kMostMemoryShare)) {
      throw Error(fmt::format("--memory asks for {}, and only {} is free", size_text(*bytes),
                              size_text(*free)));
    }
    return {*bytes, free};
  }
  if (!free) {
    if (share) throw Error("this system does not say what is free, so --memory must be a size");
    return {kModestBytes, free};
  }
  if (share || own) return {share_of(*free, share.value_or(kUsualShare)), free};
  return {std::min(kModestBytes, share_of(*free, kModestShare)), free};
}

std::string size_text(int64_t bytes) {
  const bool small = bytes < (1 << 30);
  return fmt::format("{:.4g} {}", std::ldexp(static_cast<double>(bytes), small ? -20 : -30),
                     small ? "MiB" : "GiB");
}

}  // namespace lockstep::probes
