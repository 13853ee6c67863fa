#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include "device/cuda/runtime.h"
#include "device/device.h"
#include "device/gpu_identity.h"
#include "device/unusable_gpu.h"

namespace lockstep {
namespace {

class EventTimeline final : public Timeline {
 public:
  explicit EventTimeline(cudaStream_t stream) : stream_(stream) {}

  void mark() override {
    constexpr size_t kMostPending = 256;
    if (pending_.size() == kMostPending) resolve(kMostPending / 2);  // long since passed
    pending_.push_back(make_event(cudaEventDefault));
    check_cuda(cudaEventRecord(pending_.back().get(), stream_));
  }

  std::vector<double> intervals() override {
    if (!pending_.empty()) resolve(pending_.size() - 1);
    return intervals_;
  }

 private:
  void resolve(size_t count) {
    check_cuda(cudaEventSynchronize(pending_[count].get()));
    for (size_t i = 0; i < count; ++i) {
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, pending_[i].get(), pending_[i + 1].get()));
      intervals_.push_back(milliseconds / 1e3);
    }
    pending_.erase(pending_.begin(), pending_.begin() + static_cast<int64_t>(count));
  }

  cudaStream_t stream_;
  std::vector<CudaEvent> pending_;
  std::vector<double> intervals_;
};

Card card_from_runtime(c10::Device id) {
  cudaDeviceProp gpu{};
  check_cuda(cudaGetDeviceProperties(&gpu, id.index()));
  return {Vendor::kNvidia, 10 * gpu.major + gpu.minor, gpu.integrated != 0, gpu.name,
          nvidia_uuid(gpu.uuid.bytes)};
}

/// All work goes to one side stream, since the default stream cannot be captured.
class CudaDevice final : public Device {
 public:
  CudaDevice(c10::Device id, const DeviceSettings& settings)
      : Device(id, settings, card_from_runtime(id)), stream_(side_stream(id.index())) {
    c10::cuda::setCurrentCUDAStream(stream_);
    check_cuda(cudaSetDevice(id.index()));
    try {
      runner_ = make_cuda_runner(stream_);
    } catch (const Error& error) {
      no_runner_reason_ = std::string("the fused kernels do not load on this GPU: ") + error.what();
      if (settings.needs_fused_kernels) {
        throw UnusableGpu(fmt::format(
            "the fused kernels do not load on this {} ({}): {}. If they were built for another "
            "GPU, build with -DCMAKE_CUDA_ARCHITECTURES={}; or test LibTorch alone with "
            "--kernels reference",
            name(), uuid(), error.what(), card().version));
      }
    }
  }

  std::unique_ptr<Timeline> timeline() override { return std::make_unique<EventTimeline>(stream_); }

  bool has_graphs() const override { return true; }
  Work capture(const Work& work, bool uses_libtorch) override {
    return uses_libtorch ? capture_with_allocations(work) : capture_launches(work);
  }

  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }

 private:
  /// The same one each time, should a process open a device twice.
  static c10::cuda::CUDAStream side_stream(c10::DeviceIndex index) {
    const auto current = c10::cuda::getCurrentCUDAStream(index);
    const bool is_default = current == c10::cuda::getDefaultCUDAStream(index);
    return is_default ? c10::cuda::getStreamFromPool(false, index) : current;
  }

  static Work capture_with_allocations(const Work& work) {
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin({0, 0}, cudaStreamCaptureModeRelaxed);
    try {
      work();
    } catch (...) {
      graph->capture_end();  // or the stream would stay unusable
      throw;
    }
    graph->capture_end();
    return [graph] { graph->replay(); };
  }

  /// LibTorch's replay also launches kernels for its generators, which we do not use.
  Work capture_launches(const Work& work) {
    cudaStream_t stream = stream_;
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();  // the capture must end all the same
    }
    check_cuda(cudaStreamEndCapture(stream, &graph));
    const std::shared_ptr<CUgraph_st> owned(graph, cudaGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    cudaGraphExec_t raw = nullptr;
    check_cuda(cudaGraphInstantiate(&raw, graph, 0));
    const std::shared_ptr<CUgraphExec_st> runnable(raw, cudaGraphExecDestroy);
    return [runnable, stream] { check_cuda(cudaGraphLaunch(runnable.get(), stream)); };
  }

  c10::cuda::CUDAStream stream_;
};

}  // namespace

std::shared_ptr<Device> open_cuda_device(c10::Device id, const DeviceSettings& settings) {
  return std::make_shared<CudaDevice>(id, settings);
}

}  // namespace lockstep
