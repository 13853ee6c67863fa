#pragma once

// An NVIDIA GPU's multiprocessors, one by one. From device/cuda, or else from device/no_cuda.

#include <c10/core/Device.h>

#include <optional>
#include <vector>

#include "kernels/unit_work.h"

namespace lockstep {

struct Multiprocessors {
  int count = 0;
  int local_words = 0;   // of the most shared memory that a block can have
  int code_version = 0;  // that our kernel for them was compiled for, as in `Card::version`
};

/// Nothing unless this build has CUDA kernels for the device.
std::optional<Multiprocessors> multiprocessors_of(c10::Device id);

/// The report of each warp of a launch that fills every multiprocessor twice.
std::vector<kernels::UnitReport> work_multiprocessors(c10::Device id, const Multiprocessors& gpu,
                                                      uint32_t seed);

}  // namespace lockstep
