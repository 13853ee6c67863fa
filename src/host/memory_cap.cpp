#include "host/memory_cap.h"

#include <sys/resource.h>

#include <fstream>
#include <string>

namespace lockstep::host {
namespace {

/// What RLIMIT_DATA counts: private writable memory, and so none of a GPU's mappings.
std::optional<int64_t> data_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    int64_t kibibytes = 0;
    if (word == "VmData:" && status >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

}  // namespace

MemoryCap::MemoryCap(std::optional<int64_t> room, int64_t threads) {
  // The limit counts a whole stack, of which a thread touches little. This allows for two pools.
  constexpr int64_t kStackBytesPerThread = 2 * (int64_t{8} << 20);
  const std::optional<int64_t> used = data_bytes();
  rlimit limit = {};
  if (!room || !used || ::getrlimit(RLIMIT_DATA, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) {
    return;
  }
  limit.rlim_cur = static_cast<rlim_t>(*used + *room + threads * kStackBytesPerThread);
  in_force_ = ::setrlimit(RLIMIT_DATA, &limit) == 0;
}

MemoryCap::~MemoryCap() {
  const rlimit none = {RLIM_INFINITY, RLIM_INFINITY};
  if (in_force_) ::setrlimit(RLIMIT_DATA, &none);
}

}  // namespace lockstep::host
