#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/team.cuh"
#include "kernels/program.h"

namespace lockstep::kernels::cuda {
namespace {

// Two blocks of the full kernel share a multiprocessor, with room left for its L1 cache.
constexpr int kLocalBytes = 64 * 1024;
constexpr int kStageBytes = 24 * 1024;

template <class Stage>
constexpr int kKind = AllStages::index_of<Stage>();

template <class... Stages>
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
template <class List, int kBlocksAtOnce>
__global__ void __launch_bounds__(kBlockThreads, kBlocksAtOnce) run_tiles(const Launch work) {
  extern __shared__ int4 shared[];
  // Read anew for each stage: kept in registers across all of them, it would be spilled.
  __shared__ Team resident;
  constexpr int kSlotWords = sizeof(StageSlot) / sizeof(int4);
  const Team first{work.tiles[blockIdx.x],
                   reinterpret_cast<float*>(shared + work.most_stages * kSlotWords)};
  const auto* source = reinterpret_cast<const int4*>(work.stages + first.tile.first_stage);
  first.each_scalar(first.tile.stages * kSlotWords, [&](int i) { shared[i] = source[i]; });
  if (threadIdx.x == 0) resident = first;
#if __CUDA_ARCH__ >= 900
  // So far only the program was read, which lets this much overlap the launch before.
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  for (int i = 0; i < first.tile.stages; ++i) {
    first.sync();
    Team team = resident;
    run_stage(List{}, reinterpret_cast<const StageSlot*>(shared)[i], team);
  }
}

constexpr auto kFullKernel = run_tiles<AllStages, 2>;
constexpr auto kStreamingKernel = run_tiles<StreamingStages, 4>;

__global__ void spin(int rounds, float* sink) {
  float chain[8];
  for (int i = 0; i < 8; ++i) chain[i] = static_cast<float>(threadIdx.x + i);
  _Pragma("unroll 16") for (int round = 0; round < rounds; ++round) {
    for (float& x : chain) x = mul_add(x, 0.999F, 0.001F);
  }
  float total = 0.0F;
  for (const float x : chain) total += x;
  if (total < 0.0F) *sink = total;  // never, but it keeps the loop alive
}

const char* text_of(cudaError_t status) {
  if (status == cudaSuccess) return nullptr;
  static_cast<void>(cudaGetLastError());
  return cudaGetErrorString(status);
}

int shared_bytes_limit() {
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return std::min(bytes - static_cast<int>(sizeof(Team)), kLocalBytes + kStageBytes);
}

/// Whether the code that this device runs has the wait that overlapping launches need.
bool launches_overlap() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, kFullKernel) == cudaSuccess &&
         attributes.ptxVersion >= 90;
}

}  // namespace

const char* prepare_device() {
  for (const auto kernel : {kFullKernel, kStreamingKernel}) {
    const cudaError_t status = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_limit());
    if (status != cudaSuccess) return text_of(status);
  }
  return nullptr;
}

Tiling tiling(int multiprocessors) {
  return {false, 2 * multiprocessors,
          (shared_bytes_limit() - kStageBytes) / static_cast<int>(sizeof(float)),
          kStageBytes / static_cast<int>(sizeof(StageSlot)), true};
}

const char* launch(const Launch& work, void* stream) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = work.tile_count;
  config.blockDim = kBlockThreads;
  config.dynamicSmemBytes =
      work.most_stages * sizeof(StageSlot) + work.local_floats * sizeof(float);
  config.stream = static_cast<cudaStream_t>(stream);
  config.attrs = &overlap;
  config.numAttrs = launches_overlap() ? 1 : 0;
  return text_of(
      cudaLaunchKernelEx(&config, work.streaming ? kStreamingKernel : kFullKernel, work));
}

double spin_multiply_adds(int blocks, int rounds, float* sink, void* stream) {
  spin<<<blocks, kBlockThreads, 0, static_cast<cudaStream_t>(stream)>>>(rounds, sink);
  return 2.0 * 8 * rounds * kBlockThreads * blocks;
}

}  // namespace lockstep::kernels::cuda
