#include "train/checks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/stopwatch.h"
#include "device/product_precision.h"
#include "measure/peak.h"
#include "results/known_answers.h"
#include "verify/audited_steps.h"
#include "verify/second_processor.h"
#include "verify/verify.h"

namespace lockstep::training {
namespace {

void testify(Trainee& t, const std::optional<results::AnswerCheck>& check) {
  if (!check) return;
  t.record.witness = check->record;
  if (!check->record.passed) t.fail("the run " + check->difference);
}

void audit(Trainee& t) {
  verify::AuditedSteps audited = verify::audit_steps(t.model, t.starting, t.optimizer, t.settings,
                                                     t.device, [&] { t.report(); });
  t.record.audit = std::move(audited.record);
  t.result.audit_files = std::move(audited.reproducers);
  if (!t.record.audit->passed) t.fail(t.record.audit->findings.at(0));
}

}  // namespace

RunRecord known_answer_request(const TrainingSettings& settings) {
  RunRecord run;
  run.numerics_version = kNumericsVersion;
  run.seed = settings.seed;
  run.steps = settings.steps;
  run.batch = settings.batch;
  run.t_len = settings.t_len;
  run.shards = settings.shards;
  return run;
}

void hold_to_known_answer(Trainee& t) {
  testify(t, results::hold_to_known_answer(known_answer_request(t.settings), t.record));
}

void hold_to_second_processor(Trainee& t, engine::Stepper& stepper, int64_t bytes) {
  if (results::has_known_answer(known_answer_request(t.settings), t.record)) return;
  t.report();
  const results::AnswerCheck check = verify::hold_to_second_processor(
      {t.model, t.starting, t.settings, t.record.losses, stepper, bytes});
  const bool saw_it_all =
      check.record.steps == std::ssize(t.record.losses) && check.record.batch == t.grid.batch &&
      check.record.t_len == t.grid.t_len && check.record.shards == t.settings.shards;
  if (!t.record.error.empty() && check.record.passed && saw_it_all) {
    t.record.error +=
        ", as it is on a second processor: the model diverges, and a lower lr may help";
  }
  testify(t, check);
}

void probe(Trainee& t) {
  const engine::EngineSettings one{{1, t.settings.t_len, t.model.lattice},
                                   engine::Objective::kCheck};
  const auto engine =
      t.record.path == "fused"
          ? engine::make_fused_engine(t.model, one, *t.device.runner())
          : engine::make_reference_engine(t.model, one, t.device, t.settings.precision);
  engine->restart(t.model.values);
  engine->feed(0, engine::repeated_batch(one.grid, t.settings.seed + 2, 1));
  const auto forward = [&] { engine->run(engine::Part::kForward); };
  if (engine->fused()) forward();
  const std::string precision =
      engine->fused() ? "fp32" : product_precision(t.device, t.settings.precision, forward);
  if (t.record.speed) measure::relate_to_peak(*t.record.speed, t.device, precision);
  const std::vector<double> prediction = engine->observations().back().values;
  t.record.probe_sum = 0;
  t.record.probe_absmax = 0;
  for (const double value : prediction) {
    t.record.probe_sum += value;
    t.record.probe_absmax = std::max(t.record.probe_absmax, std::abs(value));
  }
  t.record.probe_mean = t.record.probe_sum / one.grid.rows();
  // No loss has seen the last update.
  if (!std::isfinite(t.record.probe_sum + t.record.final_weight_norm)) {
    t.fail("the trained weights or their output are not finite");
  }
}

void hold_to_float64(Trainee& t) {
  const Stopwatch clock;
  const Grid grid = verify::checked_grid(t.definition, t.settings);
  Verification verification{false, grid.batch, grid.t_len, 0, {}};
  const auto check = [&](const Values& weights, const char* name) {
    t.report();
    const bool first_to_fail = verify::failure_message(verification.checks).empty();
    for (PathCheck& path :
         verify::check_paths(t.model, weights, name, grid, t.settings, t.device)) {
      verification.checks.push_back(std::move(path));
    }
    const std::string failure = verify::failure_message(verification.checks);
    if (first_to_fail && !failure.empty()) t.fail(failure);
  };
  const bool trained = t.record.error.empty();
  audit(t);
  check(t.starting, "starting");
  if (trained) check(t.model.values, "trained");
  verification.passed = t.record.error.empty();
  verification.seconds = clock.seconds();
  t.record.verification = std::move(verification);
}

}  // namespace lockstep::training
