#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep::kernels::cuda {

template <int... kCapacities>
using AttentionTeam = Team<ThreadLanes<kWarpPositions>, kWarpPositions * kAttentionWarps, 224,
                           HeadCapacities<kCapacities...>>;

CompiledKernel compiled_attention(Kernel kernel) {
  if (kernel == Kernel::kAttention)
    return compile<AttentionStages, AttentionTeam<kFastHeads[0], kFastHeads[1], kFastHeads[2]>,
                   2>();
  return compile<AttentionStages, AttentionTeam<kWidestHead>, 4>();
}

}  // namespace lockstep::kernels::cuda
