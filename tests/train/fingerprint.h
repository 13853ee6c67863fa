#pragma once

#include "device/device.h"
#include "io/sha256.h"
#include "train/short_run.h"

namespace lockstep {

/// Of all losses and the trained weights.
inline std::string fingerprint(const ModelDefinition& row, const TrainingSettings& settings,
                               Device& device) {
  const ModelRecord record = train(row, settings, device).record;
  if (!record.error.empty()) return record.error;
  io::Sha256 hash;
  hash.update(record.losses.data(), sizeof(double) * record.losses.size());
  hash.update(record.weights_sha256.data(), record.weights_sha256.size());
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
