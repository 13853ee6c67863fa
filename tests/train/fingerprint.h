#pragma once

#include "device/device.h"
#include "io/sha256.h"
#include "train/short_run.h"

namespace lockstep {

/// Of all losses and the trained weights.
inline std::string fingerprint(const ModelDefinition& row, const TrainingSettings& settings,
                               Device& device) {
  const Item record = train(row, settings, device).item;
  if (!record.error().empty()) return record.error();
  io::Sha256 hash;
  hash.update(record.trained().losses.data(), sizeof(double) * record.trained().losses.size());
  hash.update(record.trained().weights_sha256.data(), record.trained().weights_sha256.size());
  return hash.hex_digest().substr(0, 16);
}

/// A device that takes its fused steps on any runner, with no graph.
class DeviceWith final : public Device {
 public:
  explicit DeviceWith(std::shared_ptr<kernels::Runner> runner) : Device(c10::kCPU, {"cpu", 1}) {
    runner_ = std::move(runner);
  }
};

}  // namespace lockstep
