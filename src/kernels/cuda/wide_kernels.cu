#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep::kernels::cuda {

CompiledKernel compiled_wide(Kernel kernel) {
  if (kernel == Kernel::kRows) return compile<RowStages, Team<QuadLanes, 256, 8>, 4>();
  if (kernel == Kernel::kLines) return compile<LineStages, Team<QuadLanes, 128, 24>, 4>();
  return compile<ScanStages, Team<ThreadLanes<kLanes>, 128, 96>, 4>();
}

}  // namespace lockstep::kernels::cuda
