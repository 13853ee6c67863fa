#pragma once

// A kernel that takes its tiles from a table is this one loop, compiled for a list of stages and a
// kind of team.

#include "kernels/program.h"

namespace lockstep::kernels::cuda {

template <class Stage>
constexpr int kKind = AllStages::index_of<Stage>();

template <class Team, class... Stages>
LOCKSTEP_INLINE void run_stage(StageList<Stages...> /*list*/, const StageSlot& slot, Team& team) {
  const int kind = slot.kind;
  const auto run_if = [&]<class Stage>() {
    if (kind != kKind<Stage>) return false;
    const Stage stage = slot.as<Stage>();  // a copy, which no store can alias
    stage.run(team);
    return true;
  };
  static_cast<void>((run_if.template operator()<Stages>() || ...));
}

/// One block a tile. Shared memory holds the tile's stages, then its local matrices.
template <class List, class Team, int kBlocksAtOnce>
__global__ void __launch_bounds__(Team::kThreads, kBlocksAtOnce)
    run_tiles(const Launch work, const int shift) {
  extern __shared__ int4 shared[];
  // Read anew for each stage: kept in registers across all of them, it would be spilled.
  __shared__ Team resident;
  constexpr int kSlotWords = sizeof(StageSlot) / sizeof(int4);
  const int index = static_cast<int>(blockIdx.x) + shift;
  const Tile tile = work.tiles[index < work.tile_count ? index : index - work.tile_count];
  const auto* source = reinterpret_cast<const int4*>(work.stages + tile.first_stage);
  LOCKSTEP_NO_UNROLL
  for (int i = static_cast<int>(threadIdx.x); i < tile.stages * kSlotWords; i += Team::kThreads) {
    shared[i] = source[i];
  }
  if (threadIdx.x == 0) {
    resident = {tile, reinterpret_cast<float*>(shared + work.most_stages * kSlotWords)};
  }
#if __CUDA_ARCH__ >= 900
  // So far only the program was read, which lets this much overlap the launch before. Only narrow
  // launches let the next start early: wide ones would crowd its blocks onto a few multiprocessors.
  if (work.kernel == Kernel::kNarrow || work.kernel == Kernel::kStreaming)
    cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  for (int i = 0; i < tile.stages; ++i) {
    __syncthreads();
    Team team = resident;
    run_stage(List{}, reinterpret_cast<const StageSlot*>(shared)[i], team);
  }
}

struct CompiledKernel {
  void (*entry)(Launch, int);
  int threads;
  int local_bytes;  // that its team needs whatever its stages
};

template <class List, class Team, int kBlocksAtOnce>
CompiledKernel compile(int local_bytes = 0) {
  return {run_tiles<List, Team, kBlocksAtOnce>, Team::kThreads, local_bytes};
}

// Each in a file of its own, so that they compile side by side.
CompiledKernel compiled_wide(Kernel kernel);
CompiledKernel compiled_attention(Kernel kernel);
CompiledKernel compiled_product(Kernel kernel);

}  // namespace lockstep::kernels::cuda
