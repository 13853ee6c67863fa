#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "kernels/runner.h"
#include "lockstep/error.h"

namespace lockstep {

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // so that the next model does not inherit it
  throw Error(std::string("CUDA: ") + cudaGetErrorString(status));
}

using CudaEvent = std::shared_ptr<CUevent_st>;

inline CudaEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, flags));
  return {event, cudaEventDestroy};
}

/// Runs programs on a stream of the current device, in memory from LibTorch's allocator.
std::shared_ptr<kernels::Runner> make_cuda_runner(cudaStream_t stream, int multiprocessors);

}  // namespace lockstep
