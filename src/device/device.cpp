#include "device/device.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <utility>

#include "core/stopwatch.h"
#include "device/gpu_identity.h"
#include "host/memory.h"
#include "kernels/cpu/runner.h"

namespace lockstep {
namespace {

class HostTimeline final : public Timeline {
 public:
  explicit HostTimeline(const Device& device) : device_(device) {}

  void mark() override {
    device_.synchronize();
    const double now = clock_.seconds();
    if (last_) intervals_.push_back(now - *last_);
    last_ = now;
  }
  std::vector<double> intervals() override { return intervals_; }

 private:
  const Device& device_;
  Stopwatch clock_;
  std::optional<double> last_;
  std::vector<double> intervals_;
};

double multiply_matrices(c10::Device id) {
  constexpr int64_t kSize = 4096;
  const at::Tensor ones = at::ones({kSize, kSize}, at::TensorOptions(id));
  ones.mm(ones);
  return 2.0 * kSize * kSize * kSize;
}

}  // namespace

Device::Device(c10::Device id, DeviceSettings settings)
    : Device(id, std::move(settings), identify_card(id)) {}

Device::Device(c10::Device id, DeviceSettings settings, Card card)
    : id_(id), settings_(std::move(settings)), card_(std::move(card)) {
  if (id.is_cpu()) {
    runner_ = kernels::cpu::make_runner(settings_.threads);
  } else {
    no_runner_reason_ = "this build has no fused kernels for " + id.str();
  }
}

void Device::synchronize() const {
  if (!id_.is_cpu()) at::accelerator::synchronizeDevice(std::max<c10::DeviceIndex>(id_.index(), 0));
}

std::unique_ptr<Timeline> Device::timeline() {
  return std::make_unique<HostTimeline>(*this);
}

double Device::measure_peak(double seconds) {
  // The best of several rounds, since a disturbance can only slow one down.
  const Stopwatch total;
  for (int round = 0; round < 3 || total.seconds() < seconds; ++round) {
    const auto marks = timeline();
    marks->mark();
    const double flops = runner_ ? runner_->spin_multiply_adds() : multiply_matrices(id_);
    marks->mark();
    peak_flops_ = std::max(peak_flops_, flops / marks->intervals()[0]);
  }
  return peak_flops_;
}

void Device::reset_memory() {
  if (keeps_memory_statistics()) {
    at::accelerator::emptyCache();
    at::accelerator::resetPeakStats(id_.index());
    bytes_at_reset_ = at::accelerator::getDeviceStats(id_.index()).allocated_bytes[0].current;
  }
  host::reset_peak_host_bytes();
}

std::optional<int64_t> Device::peak_device_bytes() const {
  if (!keeps_memory_statistics()) return std::nullopt;
  return at::accelerator::getDeviceStats(id_.index()).allocated_bytes[0].peak - bytes_at_reset_;
}

}  // namespace lockstep
