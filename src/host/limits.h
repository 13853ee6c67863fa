#pragma once

// What Linux's control groups leave to this process: those of version 1 and 2, and all above them.
// `root` is the system's, but for tests.

#include <cstdint>
#include <filesystem>
#include <optional>

namespace lockstep::host {

/// The tightest quota of processor time, in cores and rounded up; nothing if there is none.
std::optional<int> core_quota(const std::filesystem::path& root = "/");

/// How much more memory can be had without swapping; nothing where the system does not say.
std::optional<int64_t> available_bytes(const std::filesystem::path& root = "/");

}  // namespace lockstep::host
