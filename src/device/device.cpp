#include "device/device.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <utility>

#include "core/stopwatch.h"
#include "device/gpu_identity.h"
#include "device/precision.h"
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

/// The least time that `work` takes in a few rounds, since a disturbance can only slow one down.
double least_seconds(Device& device, const Device::Work& work) {
  constexpr int kRounds = 4;  // the first also chooses a kernel
  const auto marks = device.timeline();
  marks->mark();
  for (int round = 0; round < kRounds; ++round) {
    work();
    marks->mark();
  }
  return std::ranges::min(marks->intervals());
}

double spin_rate(Device& device) {
  double flops = 0;
  const double seconds =
      least_seconds(device, [&] { flops = device.runner()->spin_multiply_adds(); });
  return flops / seconds;
}

/// LibTorch's best rate on square products, which grow until one takes 10 ms. A CPU that imitates
/// the type therefore never meets a large one.
double product_rate(Device& device, const std::string& precision) {
  constexpr int64_t kLargestSize = 8192;
  constexpr double kEnoughSeconds = 0.01;
  const ExactSums exact(precision == "tf32");  // whatever the run allows
  const at::ScalarType type = precision == "bf16"   ? at::kBFloat16
                              : precision == "fp16" ? at::kHalf
                                                    : at::kFloat;
  double best = 0;
  double seconds = 0;
  for (int64_t size = 128; size <= kLargestSize && seconds < kEnoughSeconds; size *= 2) {
    const at::Tensor ones = at::ones({size, size}, at::device(device.id()).dtype(type));
    seconds = least_seconds(device, [&] { ones.mm(ones.t()); });  // laid out as a linear layer's
    best = std::max(best, 2.0 * static_cast<double>(size * size * size) / seconds);
  }
  return best;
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

double Device::peak_flops(const std::string& precision) {
  return peaks_.contains(precision) ? peaks_[precision] : measure_peak(precision, 0.1);
}

double Device::measure_peak(const std::string& precision, double seconds) {
  const bool spins = precision == "fp32" && runner_ != nullptr;
  const Stopwatch clock;
  do {
    const double rate = spins ? spin_rate(*this) : product_rate(*this, precision);
    peaks_[precision] = std::max(peaks_[precision], rate);
  } while (clock.seconds() < seconds);
  return peaks_[precision];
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
