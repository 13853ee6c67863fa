#include <array>

#include "probes/probe.h"

namespace lockstep::probes {

std::vector<Probe> all_probes() {
  // The products come last, since they fill whatever time the others leave.
  constexpr auto kFamilies = std::to_array({
      training_probes,
      unit_probes,
      memory_probes,
      size_probes,
      operator_probes,
      product_probes,
  });
  std::vector<Probe> all;
  for (const auto family : kFamilies) {
    for (Probe& probe : family()) all.push_back(std::move(probe));
  }
  return all;
}

}  // namespace lockstep::probes
