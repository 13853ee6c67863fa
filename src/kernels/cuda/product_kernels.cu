#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/tiled_product.cuh"

namespace lockstep::kernels::cuda {

CompiledKernel compiled_product(Kernel kernel) {
  using enum Kernel;
  if (kernel == kLargeProduct) return compile<ProductStages, ProductTeam<kLargeProduct>, 3>();
  if (kernel == kMediumProduct) return compile<ProductStages, ProductTeam<kMediumProduct>, 5>();
  if (kernel == kSmallProduct) return compile<ProductStages, ProductTeam<kSmallProduct>, 4>();
  return compile<OuterSumStages, ProductTeam<kOuterSum>, 3>();
}

}  // namespace lockstep::kernels::cuda
