#pragma once

#include <cstdint>

namespace lockstep::host {

/// Keeps freed memory in the process. The reference path would otherwise spend much of each step
/// faulting in the pages that the last step returned.
void keep_freed_memory();

/// Linux starts the peak anew. Elsewhere it covers the life of the process.
void reset_peak_host_bytes();
/// Resident memory, LibTorch's own included.
int64_t peak_host_bytes();

}  // namespace lockstep::host
