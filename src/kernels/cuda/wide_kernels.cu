#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep::kernels::cuda {

CompiledKernel compiled_wide(Kernel kernel) {
  if (kernel == Kernel::kRows)
    return compile<RowStages, Team<QuadLanes, 256, 8>, teams_at_once(Kernel::kRows)>();
  if (kernel == Kernel::kLines)
    return compile<LineStages, Team<QuadLanes, 128, 24>, teams_at_once(Kernel::kLines)>();
  return compile<ScanStages, Team<ThreadLanes<kLanes>, 128, 96>, teams_at_once(Kernel::kScan)>();
}

}  // namespace lockstep::kernels::cuda
