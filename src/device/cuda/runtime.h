#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/cuda/check.h"
#include "kernels/runner.h"

namespace lockstep {

using CudaEvent = std::shared_ptr<CUevent_st>;

inline CudaEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, flags));
  return {event, cudaEventDestroy};
}

/// Runs programs on a stream of the current device, in memory from LibTorch's allocator. Throws
/// `Error` if the kernels do not load.
std::shared_ptr<kernels::Runner> make_cuda_runner(cudaStream_t stream);

}  // namespace lockstep
