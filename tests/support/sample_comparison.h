#pragma once

// Comparisons of made-up runs, and the ways in which a run goes wrong.

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "compare/comparison.h"
#include "support/sample_run.h"

namespace lockstep::testing {

/// The runs are called run0, run1 and so on.
inline compare::Comparison compare_records(const std::vector<RunRecord>& records,
                                           const compare::CompareOptions& options = {}) {
  std::vector<compare::LoadedRun> runs;
  for (const RunRecord& record : records) {
    runs.push_back(compare::examine_run("run" + std::to_string(runs.size()), record));
    runs.back().manifest_file = runs.back().path + "/manifest.json";
  }
  const compare::Mode few = runs.size() == 1 ? compare::Mode::kScorecard : compare::Mode::kPair;
  return compare::compare_runs(records.size() > 2 ? compare::Mode::kFleet : few, std::move(runs),
                               options);
}

inline void flip_loss_bit(ModelRecord& model, size_t step) {
  model.losses[step] = std::nextafter(static_cast<float>(model.losses[step]), 100.0F);
}

inline void scale_losses(ModelRecord& model, size_t from_step, double factor) {
  for (size_t step = from_step; step < model.losses.size(); ++step) {
    model.losses[step] *= factor;
  }
}

/// A healthy run on the reference path. No two machines have the same bits.
inline RunRecord reference_run(int machine) {
  RunRecord run = sample_run();
  for (ModelRecord& model : run.models) {
    model.path = "reference";
    model.weights_sha256 = std::to_string(machine);
    scale_losses(model, 1, 1 + 1e-7 * machine);
  }
  return run;
}

inline RunRecord python_run(int machine) {
  RunRecord run = reference_run(machine);
  static int made = 0;  // the Python tool's runs are told apart by their timings alone
  run.models[0].steps_per_second += 1e-9 * ++made;
  run.format_version = 0;
  run.numerics_version.reset();
  run.complete.reset();
  for (ModelRecord& model : run.models) {
    model.path = model.definition = model.init_sha256 = model.data_sha256 = "";
    model.verification.reset();
    model.speed.reset();
  }
  return run;
}

inline RunRecord timed_run(double step_seconds) {
  RunRecord run = sample_run();
  for (ModelRecord& model : run.models) {
    set_speed(model, step_seconds);
  }
  return run;
}

/// Replaces the record of the check of the first model's fused path.
inline void change_check(RunRecord& run, const std::function<void(PathCheck&)>& change) {
  Verification verification = sample_verification();
  change(verification.checks[0]);
  run.models[0].verification = verification;
}

struct Change {
  const char* reported;  // what a report must say of it
  void (*apply)(RunRecord&);
};

/// Each makes a run fail, whatever it is compared with.
inline std::vector<Change> faults() {
  return {
      {"(NaN) at step 20", [](RunRecord& run) { run.models[0].losses[20] = kNotMeasured; }},
      {"(infinite) at step 0", [](RunRecord& run) { run.models[0].losses[0] = HUGE_VAL; }},
      {"has no losses", [](RunRecord& run) { run.models[0].losses.clear(); }},
      {"39 losses for 40 steps", [](RunRecord& run) { run.models[0].losses.pop_back(); }},
      {"out of memory", [](RunRecord& run) { run.models[0].error = "out of memory"; }},
      {"failed: the loss is nan",
       [](RunRecord& run) {
         run.models[0].error = "the loss is nan";
         if (run.models[0].verification) run.models[0].verification->passed = false;
       }},
      {"its probe", [](RunRecord& run) { run.models[0].defect = "its probe is not finite"; }},
      {"requested but is missing", [](RunRecord& run) { run.models.pop_back(); }},
      {"unfinished", [](RunRecord& run) { run.complete = false; }},
      {"float64 check", [](RunRecord& run) { run.models[0].verification = Verification{}; }},
      {"backward, layer 0, nd.norms.0.weight, at 1.5 times",
       [](RunRecord& run) {
         change_check(run, [](PathCheck& check) { check.layers[1].error_over_budget = 1.5; });
       }},
      {"forward, in_proj, output, at nan",
       [](RunRecord& run) {
         change_check(run, [](PathCheck& check) { check.layers[0].error_over_budget = NAN; });
       }},
      {"on the fused path",
       [](RunRecord& run) {
         change_check(run, [](PathCheck& check) { check.worst_error_over_budget = NAN; });
       }},
      {"not those of the second processor",
       [](RunRecord& run) { run.models[0].witness.emplace().kind = "second processor"; }},
      {"the audit", [](RunRecord& run) { run.models[0].audit = AuditRecord{}; }},
      {"the audit",
       [](RunRecord& run) {
         run.models[0].audit = AuditRecord{true, {0}, 0, {{"aten::mm", 1, 1, 0, NAN, ""}}, {}};
       }},
      {"a repeated pass",
       [](RunRecord& run) {
         change_check(run, [](PathCheck& check) { check.repeatable = false; });
       }},
  };
}

}  // namespace lockstep::testing
