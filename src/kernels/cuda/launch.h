#pragma once

#include "kernels/runner.h"

namespace lockstep::kernels::cuda {

/// Queues a launch on a `cudaStream_t` of the current device. Returns null, or CUDA's error text.
const char* launch(const Launch& work, void* stream);

/// Null if this build has code for the current device, else CUDA's error text.
const char* prepare_device();

/// For the current device.
Tiling tiling(int multiprocessors);

/// Queues nothing but multiply-adds, and returns how many FLOPs that is. `sink` holds one float.
double spin_multiply_adds(int blocks, int rounds, float* sink, void* stream);

}  // namespace lockstep::kernels::cuda
