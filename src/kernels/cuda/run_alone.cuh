#pragma once

// Every kernel that `runs_alone` is this, compiled for one stage, whose fields then cost no
// registers.

#include "kernels/program.h"

namespace lockstep::kernels::cuda {

template <class Stage, class Team, int kBlocksAtOnce>
__global__ void __launch_bounds__(Team::kThreads, kBlocksAtOnce)
    run_alone(const __grid_constant__ Stage stage, const Cut cut, const int shift) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ int4 shared[];
  const unsigned index = blockIdx.x + shift;
  Team team{cut.tile(static_cast<int>(index < gridDim.x ? index : index - gridDim.x)),
            reinterpret_cast<float*>(shared)};
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();  // the next launch may then queue, and wait likewise
#endif
  stage.run(team);
#else
  __trap();  // never launched; see `Tiling::has_bf16`
#endif
}

struct StageKernel {
  const void* entry = nullptr;
  int threads = 0;
  int shared_bytes = 0;
};

template <class Stage, class Team, int kBlocksAtOnce>
StageKernel compile_alone(int shared_bytes = 0) {
  return {reinterpret_cast<const void*>(run_alone<Stage, Team, kBlocksAtOnce>), Team::kThreads,
          shared_bytes};
}

/// What `compile` gives for the type of the stage of this kind.
template <class Compile, class... Stages>
StageKernel kernel_for(StageList<Stages...> /*list*/, int kind, Compile compile) {
  StageKernel kernel;
  ((kind == AllStages::index_of<Stages>() ? kernel = compile(std::type_identity<Stages>{})
                                          : kernel),
   ...);
  return kernel;
}

// Each in a file of its own, so that they compile side by side.
StageKernel compiled_runs(Kernel kernel);
StageKernel compiled_sweep(Kernel kernel, int kind);
StageKernel compiled_blocks(Kernel kernel, int kind);

}  // namespace lockstep::kernels::cuda
