#include "kernels/cuda/blocks.cuh"
#include "kernels/cuda/run_alone.cuh"

namespace lockstep::kernels::cuda {
namespace {

template <int kHead>
StageKernel compile_blocks(int kind) {
  using Blocks = WarpBlocks<kHead>;
  return kernel_for(BlockStages{}, kind, []<class Stage>(std::type_identity<Stage>) {
    constexpr bool kSnaps = std::is_same_v<Stage, SnapBlocks>;
    // As many as the registers allow.
    constexpr int kAtOnce = kSnaps       ? (kHead > 64 ? 3 : 6)
                            : kHead > 64 ? 2
                            : std::is_same_v<Stage, AttendBlocksBackward<true>> ? 3
                                                                                : 4;
    return compile_alone<Stage, BlocksTeam<kHead>, kAtOnce>(kSnaps ? Blocks::kSnappingBytes
                                                                   : Blocks::kSharedBytes);
  });
}

}  // namespace

StageKernel compiled_blocks(Kernel kernel, int kind) {
  if (kernel == Kernel::kBlocksOf16) return compile_blocks<16>(kind);
  if (kernel == Kernel::kBlocksOf32) return compile_blocks<32>(kind);
  return kernel == Kernel::kBlocksOf64 ? compile_blocks<64>(kind) : compile_blocks<128>(kind);
}

}  // namespace lockstep::kernels::cuda
