#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/card_traits.h"
#include "kernels/runner.h"
#include "lockstep/training.h"

namespace lockstep {

/// Marks in a device's queue of work.
class Timeline {
 public:
  virtual ~Timeline() = default;
  virtual void mark() = 0;
  /// The seconds from each mark to the next. Waits for the last.
  virtual std::vector<double> intervals() = 0;
};

/// Any device of LibTorch's, through the calls that serve every vendor. CUDA refines it.
class Device {
 public:
  using Work = std::function<void()>;

  Device(c10::Device id, DeviceSettings settings);
  Device(c10::Device id, DeviceSettings settings, Card card);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  c10::Device id() const { return id_; }
  const DeviceSettings& settings() const { return settings_; }
  const Card& card() const { return card_; }
  const std::string& name() const { return card_.name; }
  const std::string& uuid() const { return card_.uuid; }
  const CardTraits& traits() const { return traits_of(card_); }
  bool has_tf32() const { return traits().products.has("tf32") || traits().perhaps.has("tf32"); }

  /// Null where there are no fused kernels, for `no_runner_reason`.
  kernels::Runner* runner() const { return runner_.get(); }
  const std::string& no_runner_reason() const { return no_runner_reason_; }

  void synchronize() const;
  /// Without device events, each mark waits for the device.
  virtual std::unique_ptr<Timeline> timeline();
  /// Multiply-adds a second, times two, in fp32, tf32, bf16 or fp16: the best that was measured.
  double peak_flops(const std::string& precision = "fp32");
  /// Measures for a few rounds more, and at least `seconds`. Returns the best so far.
  double measure_peak(const std::string& precision, double seconds = 0);

  virtual bool has_graphs() const { return false; }
  /// A function that does what `work` does. With graphs, it replays what `work` queues now.
  virtual Work capture(const Work& work, bool /*uses_libtorch*/) { return work; }

  /// Ranges for a vendor's profiler.
  virtual void begin_range(const std::string& /*name*/) {}
  virtual void end_range() {}

  /// Returns cached memory to the system, and starts the peaks anew.
  void reset_memory();
  /// Above what was in use at that reset, such as the workspaces that cuBLAS keeps.
  std::optional<int64_t> peak_device_bytes() const;

 protected:
  std::shared_ptr<kernels::Runner> runner_;
  std::string no_runner_reason_;

 private:
  bool keeps_memory_statistics() const { return id_.is_cuda() || id_.is_xpu(); }

  c10::Device id_;
  DeviceSettings settings_;
  Card card_;
  std::map<std::string, double> peaks_;
  int64_t bytes_at_reset_ = 0;
};

/// From device/cuda, or from device/no_cuda in a build that cannot run our CUDA kernels.
std::shared_ptr<Device> open_cuda_device(c10::Device id, const DeviceSettings& settings);

}  // namespace lockstep
