#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep::kernels::cuda {

template <int... kCapacities>
using AttentionTeam =
    Team<ThreadLanes<32>, 32 * kAttentionWarps, 224, HeadCapacities<kCapacities...>>;

CompiledKernel compiled_attention(Kernel kernel) {
  if (kernel == Kernel::kAttention) return compile<AttentionStages, AttentionTeam<8, 16, 32>, 2>();
  return compile<AttentionStages, AttentionTeam<kWidestHead>, 4>();
}

}  // namespace lockstep::kernels::cuda
