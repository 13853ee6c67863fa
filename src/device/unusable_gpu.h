#pragma once

// A GPU that the host has and that we cannot use. LibTorch reports most such as no GPU at all.

#include <filesystem>
#include <string>

#include "lockstep/error.h"

namespace lockstep {

class UnusableGpu : public Error {
 public:
  using Error::Error;
};

/// The NVIDIA GPUs and AMD accelerators that Linux knows of, in words; empty if there is none.
std::string installed_gpus(const std::filesystem::path& root = "/");

/// Empty unless the host has a GPU and LibTorch sees none. Then it says which, and the likely
/// cause.
std::string unseen_gpus();

}  // namespace lockstep
