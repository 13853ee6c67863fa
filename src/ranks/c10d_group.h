#pragma once

// A `RankGroup` over LibTorch's c10d: Gloo between CPUs, and NCCL between NVIDIA GPUs.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/run.h"
#include "ranks/group.h"

namespace lockstep::ranks {

/// "gloo" or "nccl". Throws `Error`, saying why, if this build has none for the device.
std::string backend_for(const Device& device);

/// Throws `Error` unless the launcher's variables tell the ranks where to meet.
void check_meeting_place(const Launch& launch);

struct Meeting {
  Launch launch;
  std::filesystem::path out;         // that all ranks share
  std::string place;                 // this rank's host and card
  std::vector<std::string> purpose;  // in words; all ranks must have the same
  double timeout_seconds = 0;
  std::function<void(bool)> on_waiting;
  std::function<void(const std::string&)> on_notice;
};

/// Returns once every rank has come. Throws `GroupBroken`.
std::unique_ptr<RankGroup> connect(const Meeting& meeting, const Device& device);

}  // namespace lockstep::ranks
