#pragma once

#include <cuda_runtime_api.h>

#include "kernels/unit_work.h"

namespace lockstep::kernels::cuda {

/// The architecture that the code loaded on the current device was compiled for: 75 for sm_75.
int unit_code_version();

/// Every warp does the same work, and writes a report. A block has `local_words` of shared memory.
void launch_unit_work(uint32_t seed, int blocks, int warps, int local_words, UnitReport* reports,
                      cudaStream_t stream);

}  // namespace lockstep::kernels::cuda
