#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "lockstep/error.h"

namespace lockstep {

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // so that the next model does not inherit it
  throw Error(std::string("CUDA: ") + cudaGetErrorString(status));
}

}  // namespace lockstep
