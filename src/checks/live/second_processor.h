#pragma once

// The witness of a fused run that has no known answer. See docs/verification.md.

#include <memory>
#include <string>
#include <vector>

#include "engine/stepper.h"
#include "records/manifest.h"

namespace lockstep::checks {

struct SecondProcessor {
  std::shared_ptr<kernels::Runner> runner;
  std::string name;
};

/// For a GPU, the host. For the CPU, another instruction set, if it has one, and another number of
/// threads.
SecondProcessor second_processor(const Device& device);

/// How much of the host a witness may take.
struct WitnessLimits {
  double seconds = 0.25;          // after two steps, no more are begun past this
  double step_seconds = 3;        // sizes whose step would take longer shrink, to one of `seconds`
  double bytes_per_thread = 2e9;  // and so do those that need more memory
  double diverged_seconds = 60;   // to reach a loss that is not finite, and so tell who is at fault
};

/// A fused training that is over, or that stopped at a loss that is not finite.
struct FusedTraining {
  const Model& model;  // with the trained weights, if it is over
  const Values& starting;
  const TrainingSettings& settings;
  const std::vector<double>& losses;
  engine::Stepper& stepper;  // is restarted
  int64_t bytes = 0;         // of memory that it took
  std::string part = {};     // if not empty, `model` is only this much of the one that trained
  double share = 1;          // of its parameters
};

/// Repeats the first steps on the second processor, and compares their losses and the weights after
/// them. Where that processor cannot afford the run's sizes, both take smaller ones. Nothing is
/// compared past a loss that is not finite on both.
Check hold_to_second_processor(const FusedTraining& training, const Manifest& run,
                               const WitnessLimits& limits = {});

}  // namespace lockstep::checks
