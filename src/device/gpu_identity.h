#pragma once

// Asks LibTorch what a GPU is. Its headers for that need the vendor's toolkit, so the functions are
// looked up by name at run time, and only the start of what they return is read.

#include <c10/core/Device.h>

#include <functional>
#include <string>

namespace lockstep {

struct GpuIdentity {
  std::string name;  // as in "NVIDIA H200"; failing that, as in "XPU device"
  std::string uuid;  // "GPU-...", as NVIDIA's tools print it; empty for other vendors
};

using FindSymbol = std::function<void*(const char* name)>;
void* find_loaded_symbol(const char* name);

/// `is_rocm`: LibTorch calls AMD's GPUs CUDA devices too.
GpuIdentity identify_gpu(c10::Device id, bool is_rocm, const FindSymbol& find = find_loaded_symbol);

}  // namespace lockstep
