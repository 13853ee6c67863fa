#include "device/multiprocessors.h"

#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/cuda/check.h"
#include "kernels/cuda/unit_kernel.h"

namespace lockstep {

using kernels::UnitReport;

std::optional<Multiprocessors> multiprocessors_of(c10::Device id) {
  if (!id.is_cuda()) return std::nullopt;
  const auto ask = [&](cudaDeviceAttr attribute) {
    int value = 0;
    check_cuda(cudaDeviceGetAttribute(&value, attribute, id.index()));
    return value;
  };
  return Multiprocessors{.count = ask(cudaDevAttrMultiProcessorCount),
                         .local_words = ask(cudaDevAttrMaxSharedMemoryPerBlockOptin) / 4,
                         .code_version = kernels::cuda::unit_code_version()};
}

std::vector<UnitReport> work_multiprocessors(c10::Device id, const Multiprocessors& gpu,
                                             uint32_t seed) {
  // A block takes all the shared memory, so no two share a multiprocessor. Its warps are enough to
  // reach each of the four partitions there.
  constexpr int kWarps = 16;
  const int blocks = 2 * gpu.count;
  const at::Tensor on_device = at::zeros({int64_t{blocks} * kWarps, sizeof(UnitReport) / 4},
                                         at::TensorOptions(id).dtype(at::kInt));
  kernels::cuda::launch_unit_work(seed, blocks, kWarps, gpu.local_words,
                                  static_cast<UnitReport*>(on_device.data_ptr()),
                                  c10::cuda::getCurrentCUDAStream(id.index()));
  const at::Tensor on_host = on_device.cpu();
  const auto* first = static_cast<const UnitReport*>(on_host.data_ptr());
  return {first, first + on_host.size(0)};
}

}  // namespace lockstep
