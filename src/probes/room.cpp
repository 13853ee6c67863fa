#include "probes/room.h"

#include <ATen/DeviceAccelerator.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <vector>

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

struct MemoryLimit {
  int64_t free;
  const char* where;
};

/// `used` is the line of /proc/self/status that the limit counts.
void add_ulimit(std::vector<MemoryLimit>& limits, int resource, const char* used,
                const char* where) {
  rlimit limit = {};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  std::ifstream status("/proc/self/status");
  for (std::string word; word != used && status >> word;) continue;
  if (int64_t kibibytes = 0; status >> kibibytes) {
    const int64_t free = static_cast<int64_t>(limit.rlim_cur) - 1024 * kibibytes;
    limits.push_back({std::max<int64_t>(free, 0), where});
  }
}

std::optional<MemoryLimit> tightest_limit(const std::optional<DeviceMemory>& own) {
  std::vector<MemoryLimit> limits;
  if (own) {
    limits.push_back({own->free, "on the device"});
  } else {
    if (const std::optional<int64_t> free = host::available_bytes()) {
      limits.push_back({*free, "on the host, within any limit of this job's cgroup"});
    }
    add_ulimit(limits, RLIMIT_DATA, "VmData:", "under ulimit -d");
  }
  add_ulimit(limits, RLIMIT_AS,
             "VmSize:", "under ulimit -v");  // a GPU's memory takes addresses too
  if (limits.empty()) return std::nullopt;
  return std::ranges::min(limits, {}, &MemoryLimit::free);
}

}  // namespace

std::optional<DeviceMemory> own_memory(const Device& device) {
  if (device.card().integrated) return std::nullopt;
  const auto [free, total] = at::accelerator::getMemoryInfo(device.id().index());
  return DeviceMemory{static_cast<int64_t>(free), static_cast<int64_t>(total)};
}

int64_t total_memory(const Device& device) {
  const std::optional<DeviceMemory> own = own_memory(device);
  return own ? own->total : ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
}

Room room_for(Device& device, const MemoryRequest& request) {
  device.reset_memory();
  const std::optional<DeviceMemory> own = own_memory(device);
  const std::optional<MemoryLimit> limit = tightest_limit(own);
  const int64_t total = total_memory(device);
  const auto [share, size] = request;
  if (!limit) {
    if (share) throw Error("this system does not say what is free, so --memory must be a size");
    if (size && *size > share_of(total, kMostMemoryShare)) {
      throw OutOfMemory(fmt::format("--memory asks for {}, and the host has only {}",
                                    size_text(*size), size_text(total)));
    }
    return {size.value_or(kModestBytes), std::nullopt};
  }
  // A limit on the process must not shrink the test of a GPU.
  const int64_t free = own ? own->free : limit->free;
  const int64_t bytes = size           ? *size
                        : share || own ? share_of(free, share.value_or(kUsualShare))
                                       : std::min(kModestBytes, share_of(free, kModestShare));
  if (bytes == 0 || bytes > share_of(limit->free, kMostMemoryShare)) {
    throw OutOfMemory(fmt::format(
        "--memory asks for {}, and may take {:g}% of the {} that is free {}", size_text(bytes),
        100 * kMostMemoryShare, size_text(limit->free), limit->where));
  }
  return {bytes, free};
}

std::string size_text(int64_t bytes) {
  const bool small = bytes < (1 << 30);
  return fmt::format("{:.4g} {}", std::ldexp(static_cast<double>(bytes), small ? -20 : -30),
                     small ? "MiB" : "GiB");
}

}  // namespace lockstep::probes
