#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/cuda/check.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/run_alone.cuh"
#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep::kernels::cuda {
namespace {

// Two narrow blocks share a multiprocessor, with room left for its L1 cache.
constexpr int kLocalBytes = 64 * 1024;
constexpr int kStageBytes = 24 * 1024;
constexpr int kWideFrom = 96;

using NarrowTeam = Team<ThreadLanes<kLanes>, kNarrowThreads, 16>;

CompiledKernel compiled(Kernel kernel) {
  switch (kernel) {
    case Kernel::kNarrow:
      return compile<NarrowStages, NarrowTeam, teams_at_once(Kernel::kNarrow)>();
    case Kernel::kStreaming:
      return compile<StreamingStages, NarrowTeam, teams_at_once(Kernel::kStreaming)>();
    case Kernel::kRows:
    case Kernel::kLines:
    case Kernel::kScan:
      return compiled_wide(kernel);
    case Kernel::kAttention:
    case Kernel::kAnyAttention:
      return compiled_attention(kernel);
    default:
      return compiled_product(kernel);
  }
}

StageKernel compiled_alone(Kernel kernel, int kind) {
  if (kernel < Kernel::kSweep) return compiled_runs(kernel);
  return (kernel < Kernel::kBlocksOf16 ? compiled_sweep : compiled_blocks)(kernel, kind);
}

/// Past 48 KB a kernel must ask for its shared memory.
void allow_shared_bytes(const void* entry, int bytes) {
  check_cuda(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
}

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

int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

}  // namespace

Launcher::Launcher() : multiprocessors_(device_attribute(cudaDevAttrMultiProcessorCount)) {
  const int shared_bytes = std::min(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) -
                                        static_cast<int>(sizeof(NarrowTeam)),
                                    kLocalBytes + kStageBytes);
  tiling_ = {.whole_chunks = false,
             .teams = teams_at_once(Kernel::kNarrow) * multiprocessors_,
             .local_floats = (shared_bytes - kStageBytes) / static_cast<int>(sizeof(float)),
             .most_stages = kStageBytes / static_cast<int>(sizeof(StageSlot)),
             .weights_in_panels = true,
             .wide_from = kWideFrom,
             .vendor_multiplies = true};
  for (int i = 0; i < kKernelCount; ++i) {
    const auto kernel = static_cast<Kernel>(i);
    if (runs_alone(kernel)) continue;
    cudaFuncAttributes attributes{};
    check_cuda(cudaFuncGetAttributes(&attributes, compiled(kernel).entry));
    launches_overlap_ = attributes.ptxVersion >= 90;
    tiling_.has_bf16 = attributes.ptxVersion >= 80;
    if (chains_stages(kernel))
      allow_shared_bytes(reinterpret_cast<const void*>(compiled(kernel).entry), shared_bytes);
  }
}

void Launcher::launch(const Launch& work, int shift, void* stream) const {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = work.tile_count;
  config.stream = static_cast<cudaStream_t>(stream);
  config.attrs = &overlap;
  config.numAttrs = launches_overlap_ ? 1 : 0;
  shift %= work.tile_count;
  if (!runs_alone(work.kernel)) {
    const CompiledKernel kernel = compiled(work.kernel);
    config.blockDim = kernel.threads;
    config.dynamicSmemBytes = work.most_stages * sizeof(StageSlot) +
                              work.local_floats * sizeof(float) + kernel.local_bytes;
    if (kernel.local_bytes > 0)
      allow_shared_bytes(reinterpret_cast<const void*>(kernel.entry),
                         static_cast<int>(config.dynamicSmemBytes));
    return check_cuda(cudaLaunchKernelEx(&config, kernel.entry, work, shift));
  }
  const StageKernel kernel = compiled_alone(work.kernel, work.stages->kind);
  if (kernel.shared_bytes > 0) allow_shared_bytes(kernel.entry, kernel.shared_bytes);
  config.blockDim = kernel.threads;
  config.dynamicSmemBytes = kernel.shared_bytes;
  const void* arguments[] = {work.stages->bytes, &work.cut, &shift};
  check_cuda(cudaLaunchKernelExC(&config, kernel.entry, const_cast<void**>(arguments)));
}

double Launcher::spin_multiply_adds(float* sink, void* stream) const {
  constexpr int kRounds = 1 << 14;
  const int blocks = 32 * multiprocessors_;
  spin<<<blocks, kNarrowThreads, 0, static_cast<cudaStream_t>(stream)>>>(kRounds, sink);
  check_cuda(cudaGetLastError());
  return 2.0 * 8 * kRounds * kNarrowThreads * blocks;
}

}  // namespace lockstep::kernels::cuda
