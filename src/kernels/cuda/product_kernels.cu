#include "kernels/cuda/run_alone.cuh"
#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/tiled_product.cuh"
#include "kernels/cuda/tiled_runs.cuh"

namespace lockstep::kernels::cuda {
namespace {

template <Kernel kKernel>
using RunsOf = RunsTeam<product_shape(kKernel).rows, product_shape(kKernel).columns>;

template <class Team, int kBlocksAtOnce>
StageKernel compile_runs() {
  return compile_alone<MatrixProduct, Team, kBlocksAtOnce>(128 + Team::Weights::kSharedBytes);
}

template <class Team, int kBlocksAtOnce>
CompiledKernel compile_outer_runs() {
  return compile<OuterSumStages, Team, kBlocksAtOnce>(128 + Team::Operands::kSharedBytes);
}

}  // namespace

StageKernel compiled_runs(Kernel kernel) {
  using enum Kernel;
  if (kernel == kLargeRuns) return compile_runs<RunsOf<kLargeRuns>, 2>();
  if (kernel == kMediumRuns) return compile_runs<RunsOf<kMediumRuns>, 3>();
  return compile_runs<RunsOf<kSmallRuns>, 3>();
}

CompiledKernel compiled_product(Kernel kernel) {
  using enum Kernel;
  if (kernel == kLargeProduct) return compile<ProductStages, ProductTeam<kLargeProduct>, 3>();
  if (kernel == kMediumProduct) return compile<ProductStages, ProductTeam<kMediumProduct>, 5>();
  if (kernel == kSmallProduct) return compile<ProductStages, ProductTeam<kSmallProduct>, 4>();
  if (kernel == kOuterSum) return compile<OuterSumStages, ProductTeam<kOuterSum>, 3>();
  if (kernel == kLargeOuterRuns) return compile_outer_runs<RunsOf<kLargeOuterRuns>, 1>();
  return compile_outer_runs<RunsOf<kSmallOuterRuns>, 3>();
}

}  // namespace lockstep::kernels::cuda
