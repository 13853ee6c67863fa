#pragma once

#include "support/trained_item.h"
#include "verify/checks.h"

namespace lockstep {

/// Training alone, without the check and the timing.
inline TrainingSettings short_run(int steps, Kernels kernels, int batch = 4, int t_len = 6) {
  TrainingSettings settings;
  settings.steps = steps;
  settings.kernels = kernels;
  settings.batch = batch;
  settings.t_len = t_len;
  settings.verify = settings.measure = false;
  return settings;
}

}  // namespace lockstep
