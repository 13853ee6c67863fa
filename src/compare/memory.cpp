#include "compare/memory.h"

#include <fmt/format.h>

#include <cmath>

#include "compare/judge.h"
#include "compare/places.h"

namespace lockstep::compare {
namespace {

constexpr double kMemoryRise = 1.10;  // a process's peak moves by a few percent on its own

/// The device's where it has its own; 0 if not measured.
double peak_bytes(const LoadedModel* model) {
  if (model == nullptr || !model->record.speed) {
    return 0;
  }
  const Speed& speed = *model->record.speed;
  return static_cast<double>(speed.peak_device_bytes.value_or(speed.peak_host_bytes.value_or(0)));
}

}  // namespace

void compare_memory(Comparison& comparison) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  Group risen;
  double worst = 0;
  std::string worst_text;
  for (size_t run = 1; run < runs.size(); ++run) {
    double& ratio = comparison.run_outcomes[run].memory_ratio;
    for (const LoadedModel& model : runs[run].models) {
      const LoadedModel* first = runs[0].find(model.record.name);
      const double before = peak_bytes(first);
      const double after = peak_bytes(&model);
      if (before <= 0 || after <= 0 || runs[0].on_gpu() != runs[run].on_gpu() ||
          different_work({runs[0].record, *first}, {runs[run].record, model})) {
        continue;
      }
      ratio = std::fmax(ratio, after / before);
      if (ratio > worst) {
        worst = ratio;
        worst_text =
            fmt::format("up to {:.0f}%, from {:.1f} to {:.1f} MiB for {}", 100 * (ratio - 1),
                        before / (1 << 20), after / (1 << 20), model.record.name);
      }
    }
    if (ratio > kMemoryRise) {
      risen.push_back(run);
    }
  }
  if (!risen.empty()) {
    comparison.warnings.push_back(fmt::format("{}: peak memory rose over that of {} by {}",
                                              places_of(runs, risen), runs[0].path, worst_text));
  }
}

}  // namespace lockstep::compare
