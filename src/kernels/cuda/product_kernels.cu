#include "kernels/cuda/run_tiles.cuh"
#include "kernels/cuda/tiled_product.cuh"

namespace lockstep::kernels::cuda {

CompiledKernel compiled_product(Kernel kernel) {
  using enum Kernel;
  using Products = StageList<MatrixProduct>;
  if (kernel == kLargeProduct) return compile<Products, ProductTeam<kLargeProduct>, 3>();
  if (kernel == kMediumProduct) return compile<Products, ProductTeam<kMediumProduct>, 5>();
  if (kernel == kSmallProduct) return compile<Products, ProductTeam<kSmallProduct>, 4>();
  return compile<StageList<OuterSum>, ProductTeam<kOuterSum>, 3>();
}

}  // namespace lockstep::kernels::cuda
