#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "device/cuda/runtime.h"
#include "device/vendor_product.h"
#include "kernels/cuda/launch.h"
#include "kernels/program.h"

namespace lockstep {
namespace {

class CudaRunner final : public kernels::Runner {
 public:
  explicit CudaRunner(cudaStream_t stream) : stream_(stream) {
    void* pinned = nullptr;
    check_cuda(cudaMallocHost(&pinned, kSlots * kSlotBytes));
    staging_.reset(static_cast<std::byte*>(pinned), cudaFreeHost);
    for (CudaEvent& event : slot_copied_) event = make_event(cudaEventDisableTiming);
  }

  kernels::Tiling tiling() const override { return launcher_.tiling(); }

  std::shared_ptr<void> allocate(size_t bytes) override {
    namespace allocator = c10::cuda::CUDACachingAllocator;
    std::shared_ptr<void> memory(
        allocator::raw_alloc_with_stream(std::max<size_t>(bytes, 1), stream_),
        allocator::raw_delete);
    clear(memory.get(), bytes);
    return memory;
  }

  void clear(void* memory, size_t bytes) override {
    check_cuda(cudaMemsetAsync(memory, 0, bytes, stream_));
  }

  /// Through pinned slots, so the host waits only when it is `kSlots` copies ahead.
  void upload(void* to, const void* from, size_t bytes) override {
    for (size_t done = 0; done < bytes; done += kSlotBytes) {
      const size_t size = std::min(kSlotBytes, bytes - done);
      const size_t slot = next_slot_++ % kSlots;
      std::byte* staged = staging_.get() + slot * kSlotBytes;
      check_cuda(cudaEventSynchronize(slot_copied_[slot].get()));
      std::memcpy(staged, static_cast<const std::byte*>(from) + done, size);
      check_cuda(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, staged, size,
                                 cudaMemcpyHostToDevice, stream_));
      check_cuda(cudaEventRecord(slot_copied_[slot].get(), stream_));
    }
  }

  void download(void* to, const void* from, size_t bytes) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_));
    check_cuda(cudaStreamSynchronize(stream_));
  }

  void launch(const kernels::Launch& work) override {
    if (work.kernel == kernels::Kernel::kVendor) {
      return multiply_by_vendor(work.stages->as<kernels::SnappedProduct>(), device_);
    }
    launcher_.launch(work, tile_shift(), stream_);
  }

  double spin_multiply_adds() override {
    const auto sink = allocate(sizeof(float));
    return launcher_.spin_multiply_adds(static_cast<float*>(sink.get()), stream_);
  }

 private:
  static constexpr size_t kSlots = 8;
  static constexpr size_t kSlotBytes = size_t{1} << 20;

  cudaStream_t stream_;  // LibTorch's current one, so its products queue there too
  c10::Device device_{c10::kCUDA, c10::cuda::current_device()};
  kernels::cuda::Launcher launcher_;
  std::shared_ptr<std::byte> staging_;
  std::array<CudaEvent, kSlots> slot_copied_;
  size_t next_slot_ = 0;
};

}  // namespace

std::shared_ptr<kernels::Runner> make_cuda_runner(cudaStream_t stream) {
  return std::make_shared<CudaRunner>(stream);
}

}  // namespace lockstep
