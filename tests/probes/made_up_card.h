#pragma once

#include <algorithm>
#include <string>

#include "device/device.h"
#include "probes/probe.h"

namespace lockstep::probes {

/// One turn of a probe on a CPU that calls itself `card`.
struct MadeUpTurn {
  explicit MadeUpTurn(Vendor vendor = Vendor::kCpu, int version = 0)
      : device(c10::kCPU, {.name = "cpu", .threads = 1}, {vendor, version, /*integrated=*/true}) {}

  /// Returns its coverage.
  std::string run(const std::string& name) {
    const std::vector<Probe> all = all_probes();
    all.at(std::ranges::find(all, name, &Probe::name) - all.begin()).run(round);
    return round.coverage;
  }

  Device device;
  Round round = {.device = device, .random = std::mt19937_64(1), .memory = {{}, 1 << 20}};
};

}  // namespace lockstep::probes
