#include "kernels/cuda/blocks.cuh"
#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep::kernels::cuda {
namespace {

template <int kHead>
CompiledKernel compile_blocks() {
  CompiledKernel kernel = compile<BlockStages, BlocksTeam<kHead>, 2>();
  kernel.own_bytes = WarpBlocks<kHead>::kSharedBytes;
  return kernel;
}

}  // namespace

CompiledKernel compiled_bf16(Kernel kernel) {
  constexpr int kTeams = teams_at_once(Kernel::kBf16Rows);
  if (kernel == Kernel::kBf16Rows) return compile<Bf16RowStages, Team<QuadLanes, 256, 8>, kTeams>();
  if (kernel == Kernel::kRaggedBf16Rows) {
    return compile<Bf16RowStages, Team<ThreadLanes<kLanes>, 256, 8>, kTeams>();
  }
  return kernel == Kernel::kBlocksOf64 ? compile_blocks<64>() : compile_blocks<128>();
}

}  // namespace lockstep::kernels::cuda
