#pragma once

// Made-up records of a healthy run, for tests to damage one way at a time. Header-only, because
// the fuzzers use them too.

#include <cmath>
#include <string>
#include <vector>

#include "lockstep/weights.h"
#include "results/stored_item.h"

namespace lockstep::testing {

inline constexpr int64_t kSampleSteps = 40;

/// A manifest as it lies on disk, before a reader has judged its models.
struct StoredRun : Manifest {
  std::vector<results::StoredItem> models;

  Manifest read() const {
    Manifest run = static_cast<const Manifest&>(*this);
    for (const results::StoredItem& model : models) {
      run.items.push_back(results::item_from(model, run));
    }
    return run;
  }
};

inline Weights sample_weights(float first_value = 1) {
  return {.model = {{"in_proj.weight", {2, 3}, std::vector<float>{first_value, 2, 3, 4, 5, 6}},
                    {"nd.l_kernel", {}, std::vector<int64_t>{6}}},
          .head = {{"bias", {1}, std::vector<float>{0.5F}}}};
}

inline Verification sample_verification() {
  Verification verification;
  verification.passed = true;
  verification.batch = 4;
  verification.t_len = 6;
  verification.seconds = 0.25;
  for (const char* path : {"fused", "reference"}) {
    PathCheck& check = verification.checks.emplace_back();
    check.path = path;
    check.weights = "trained";
    check.budget = "fp32";
    check.passed = true;
    check.repeatable = true;
    check.worst_error_over_budget = 0.2;
    check.layers = {{"forward", "in_proj", "output", 0.01},
                    {"backward", "layer 0", "nd.norms.0.weight", 0.2}};
  }
  return verification;
}

/// Timings within 1% of `step_seconds`.
inline void set_speed(results::StoredItem& model, double step_seconds) {
  Speed& speed = model.training.speed.emplace();
  speed.median = step_seconds;
  speed.median_low = 0.99 * step_seconds;
  speed.median_high = 1.01 * step_seconds;
  speed.samples = {speed.median_low, speed.median, speed.median_high};
  model.seconds = step_seconds * static_cast<double>(model.training.steps);
  model.steps_per_second = 1 / step_seconds;
}

inline results::StoredItem sample_model(const std::string& name) {
  results::StoredItem model;
  model.name = name;
  model.training.mixer = "LSTMMixer";
  model.training.definition = R"({"depth":6,"width":32})";
  model.training.n_params = 6;
  model.training.weights_from = "seed";
  model.training.lr = 3e-3;
  model.training.recipe = "adamw";
  model.training.steps = kSampleSteps;
  model.training.init_weight_norm = 27.25;
  model.training.final_weight_norm = 28.5;
  for (int step = 0; step < kSampleSteps; ++step) {
    model.training.losses.push_back(static_cast<float>(0.7 + 3 * std::exp(-0.2 * step)));
  }
  model.training.probe_mean = 1.0 / 7;
  model.training.probe_absmax = 47.0 / 7;
  model.training.probe_sum = 253.0 / 7;
  model.training.path = "fused";
  model.training.init_sha256 = weights_sha256(sample_weights(0));
  model.training.data_sha256 = std::string(64, 'd');
  model.training.weights_sha256 = weights_sha256(sample_weights());
  model.verification = sample_verification();
  set_speed(model, 0.002);
  return model;
}

inline StoredRun sample_run(const std::vector<std::string>& names = {"lstm", "gru"}) {
  StoredRun run;
  run.numerics_version = 1;
  run.device = "cpu";
  run.device_name = "Sample CPU";
  run.torch = "2.11.0";
  run.torch_dimensions = "0.3.1";
  run.seed = 20260803;
  run.steps = kSampleSteps;
  run.batch = 4;
  run.t_len = 6;
  run.complete = true;
  run.requested = names;
  run.size = "small";
  run.kernels = "auto";
  run.machine.host = "node";
  run.machine.threads = 2;
  for (const std::string& name : names) {
    run.models.push_back(sample_model(name));
  }
  return run;
}

}  // namespace lockstep::testing
