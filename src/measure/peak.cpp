#include "measure/peak.h"

#include <ATen/ops/ones.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "device/precision.h"

namespace lockstep::measure {
namespace {

/// LibTorch's best rate on square products, which grow until one takes 10 ms. A CPU that emulates
/// the type therefore never meets a large one.
double best_product_rate(Device& device, at::ScalarType type) {
  constexpr int64_t kLargestSize = 8192;
  constexpr double kEnoughSeconds = 0.01;
  constexpr int kRounds = 4;  // the first also chooses a kernel
  double best = 0;
  double seconds = 0;
  for (int64_t size = 128; size <= kLargestSize && seconds < kEnoughSeconds; size *= 2) {
    const at::Tensor ones = at::ones({size, size}, at::device(device.id()).dtype(type));
    const auto marks = device.timeline();
    marks->mark();
    for (int round = 0; round < kRounds; ++round) {
      ones.mm(ones.t());  // laid out as a linear layer's
      marks->mark();
    }
    seconds = std::ranges::min(marks->intervals());
    best = std::max(best, 2.0 * static_cast<double>(size * size * size) / seconds);
  }
  return best;
}

double narrow_rate(Device& device, const std::string& precision) {
  if (precision != "tf32") {
    return best_product_rate(device, precision == "bf16" ? at::kBFloat16 : at::kHalf);
  }
  const ExactSums allowed(/*tf32=*/true);  // the run may allow it to cuDNN alone
  return best_product_rate(device, at::kFloat);
}

/// A narrow precision is measured once.
double peak_flops(Device& device, const std::string& precision) {
  if (precision == "fp32") return device.peak_flops();
  static std::map<std::tuple<std::string, int, std::string>, double> measured;
  double& rate = measured[{device.id().str(), device.settings().threads, precision}];
  if (rate == 0) rate = narrow_rate(device, precision);
  return std::max(rate, device.peak_flops());
}

}  // namespace

void relate_to_peak(Speed& speed, Device& device, const std::string& precision) {
  device.measure_peak();  // other work may have held it down until now
  speed.peak_precision = precision;
  speed.peak_flops = peak_flops(device, precision);
  speed.share_of_peak = speed.flops_per_second / speed.peak_flops;
}

}  // namespace lockstep::measure
