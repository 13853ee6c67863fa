#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>

namespace lockstep::engine {

/// What the loss is multiplied by under fp16, so that small gradients do not vanish. It halves at
/// an overflow and doubles after a run of good steps, all on the device.
class LossScale {
 public:
  explicit LossScale(const at::TensorOptions& options)
      : scale_(at::full({}, kStart, options)), good_steps_(at::full({}, 0, options)) {}

  const at::Tensor& value() const { return scale_; }

  void restart() {
    scale_.fill_(kStart);
    good_steps_.zero_();
  }
  /// `overflowed` is 1 or 0.
  void adjust(const at::Tensor& overflowed) {
    good_steps_.add_(1).mul_(1 - overflowed);
    const at::Tensor grows = (good_steps_ >= kGrowthInterval).to(scale_.dtype());
    scale_.mul_(1 + grows - overflowed / 2);
    good_steps_.mul_(1 - grows);
  }

 private:
  // Low enough that a short run loses no steps to finding it.
  static constexpr double kStart = 1024;
  static constexpr double kGrowthInterval = 200;

  at::Tensor scale_;
  at::Tensor good_steps_;
};

}  // namespace lockstep::engine
