#pragma once

#include "kernels/runner.h"

namespace lockstep::kernels::cuda {

/// Queues work on a `cudaStream_t` of the current device. Any failure of CUDA's throws `Error`.
class Launcher {
 public:
  /// Loads the kernels, which fails if this build has no code for the device.
  Launcher();

  const Tiling& tiling() const { return tiling_; }
  /// Block b takes tile b + `shift`, wrapping around.
  void launch(const Launch& work, int shift, void* stream) const;
  /// Queues nothing but multiply-adds, and returns how many FLOPs that is. `sink` holds one float.
  double spin_multiply_adds(float* sink, void* stream) const;

 private:
  int multiprocessors_;
  Tiling tiling_;
  bool launches_overlap_ = false;  // the code that this device runs has the wait for that
};

}  // namespace lockstep::kernels::cuda
