#include <gtest/gtest.h>

#include "checks/loss_curve.h"
#include "core/text.h"
#include "support/sample_comparison.h"
#include "support/text_assertions.h"

namespace lockstep::testing {
namespace {

/// Of the first model, which must also decide the whole, and do so with the sides swapped.
compare::Cell judged(const StoredRun& one, const StoredRun& other) {
  const compare::Comparison comparison = compare_records({one, other});
  EXPECT_EQ(comparison.verdict, comparison.columns[0].gravest.verdict);
  EXPECT_EQ(compare_records({other, one}).verdict, comparison.verdict);
  return comparison.columns[0].gravest;
}

TEST(Pair, EqualBitsAreIdentical) {
  const compare::Cell judgement = judged(sample_run(), sample_run());
  EXPECT_EQ(judgement.verdict, Verdict::kIdentical);
  EXPECT_EQ(judgement.oracle, Oracle::kEqualBits);
}

TEST(Pair, OneBitConvictsFusedRunsAtAnyStep) {
  for (int64_t step = 0; step < kSampleSteps; ++step) {
    StoredRun run = sample_run();
    flip_loss_bit(run.models[0], step);
    const compare::Cell judgement = judged(sample_run(), run);
    EXPECT_EQ(judgement.verdict, Verdict::kWrongResult);
    EXPECT_EQ(judgement.first_unequal_step, step);
  }
}

TEST(Pair, EqualLossesDoNotVouchForTheWeights) {
  StoredRun run = sample_run();
  run.models[0].training.weights_sha256 = "other";
  EXPECT_EQ(judged(sample_run(), run).verdict, Verdict::kWrongResult);
  run.models[0].training.weights_sha256 = "";
  EXPECT_EQ(judged(run, run).verdict, Verdict::kNotComparable);
}

TEST(Pair, EqualWeightsMustGiveTheSameProbe) {
  for (const auto figure : {&Training::probe_mean, &Training::probe_absmax, &Training::probe_sum}) {
    StoredRun fused = sample_run();
    fused.models[0].training.*figure = std::nextafter(fused.models[0].training.*figure, 0.0);
    EXPECT_EQ(judged(sample_run(), fused).verdict, Verdict::kWrongResult);
    EXPECT_TRUE(compare_records({sample_run(), fused, sample_run()}).rows[1].outlier);
    StoredRun reference = reference_run(1);
    reference.models[0].training.*figure += 1e-4;
    EXPECT_EQ(judged(reference_run(1), reference).verdict, Verdict::kIdentical);
    reference.models[0].training.*figure += 5;
    EXPECT_EQ(judged(reference_run(1), reference).verdict, Verdict::kWrongResult);
  }
}

TEST(Pair, BitsAreRequiredOnlyWithinOneNumericsVersion) {
  StoredRun run = sample_run();
  flip_loss_bit(run.models[0], 3);
  run.numerics_version = 2;
  const compare::Cell judgement = judged(sample_run(), run);
  EXPECT_EQ(judgement.verdict, Verdict::kAgree);
  EXPECT_TRUE(contains(join(judgement.notes), "numerics_version"));
}

TEST(Pair, NamesTheStrongestEvidenceThatBothRunsHold) {
  const compare::Cell checked = judged(sample_run(), reference_run(1));
  EXPECT_EQ(checked.verdict, Verdict::kAgree);
  EXPECT_EQ(checked.oracle, Oracle::kOnePass);
  const compare::Cell unchecked = judged(sample_run(), python_run(1));
  EXPECT_EQ(unchecked.verdict, Verdict::kAgree);
  EXPECT_EQ(unchecked.oracle, Oracle::kLosses);
}

TEST(Pair, WrongLossesDifferEvenWhenBothChecksPassed) {
  struct Case {
    size_t from_step;
    double factor;
    const char* reported;
  };
  for (const auto& [from_step, factor, reported] : {Case{0, 1.0001, "first losses"},
                                                    {4, 1.1, "as early as step 4"},
                                                    {20, 1.5, "late losses"}}) {
    for (const auto make : {reference_run, python_run}) {
      StoredRun run = make(2);
      scale_losses(run.models[0], from_step, factor);
      const compare::Cell judgement = judged(make(1), run);
      EXPECT_EQ(judgement.verdict, Verdict::kWrongResult);
      EXPECT_TRUE(contains(judgement.reason, reported));
    }
  }
}

TEST(Pair, PointsOutEarlyDrift) {
  StoredRun run = python_run(2);
  EXPECT_TRUE(judged(python_run(1), run).notes.empty());
  scale_losses(run.models[0], 2, 1.0003);
  const compare::Cell judgement = judged(python_run(1), run);
  EXPECT_EQ(judgement.verdict, Verdict::kAgree);
  EXPECT_TRUE(contains(join(judgement.notes), "early drift"));
}

TEST(Pair, Tf32ExcusesOnlyTheModelsThatUseIt) {
  StoredRun run = python_run(2);
  run.precision.cudnn_tf32 = true;
  scale_losses(run.models[0], 0, 1.00005);
  const compare::Cell judgement = judged(python_run(1), run);
  EXPECT_EQ(judgement.verdict, Verdict::kAgree);
  EXPECT_TRUE(contains(join(judgement.notes), "TF32"));
  run.models[0].training.mixer = "MambaMixer";
  EXPECT_EQ(judged(python_run(1), run).verdict, Verdict::kWrongResult);
}

TEST(Pair, BlamesThePythonToolsS4StartOnlyWhileTheLateLossesAgree) {
  StoredRun run = python_run(1);
  run.models[0].training.mixer = "UpstreamS4Mixer";
  run.models[0].training.losses[0] *= 1.01;
  const compare::Comparison comparison = compare_records({sample_run(), run});
  EXPECT_EQ(comparison.verdict, Verdict::kAgree);
  EXPECT_TRUE(comparison.columns[0].gravest.left_out);
  EXPECT_TRUE(contains(comparison.columns[0].gravest.reason, "starting weights"));

  StoredRun s4_alone = run;
  s4_alone.models.pop_back();
  s4_alone.requested.pop_back();
  EXPECT_EQ(judged(sample_run(), s4_alone).verdict, Verdict::kNotComparable);
  scale_losses(run.models[0], 20, 2);
  EXPECT_EQ(judged(sample_run(), run).verdict, Verdict::kNotComparable);
}

TEST(Pair, RefusesRunsThatWereSetUpDifferently) {
  const std::vector<Change> changes = {
      {"seeds", [](StoredRun& run) { ++run.seed; }},
      {"sizes", [](StoredRun& run) { ++run.batch; }},
      {"sizes", [](StoredRun& run) { ++run.t_len; }},
      {"speed only", [](StoredRun& run) { run.precision.compute = "bf16"; }},
      {"learning rates", [](StoredRun& run) { run.models[0].training.lr = 1; }},
      {"starting weights", [](StoredRun& run) { run.models[0].training.init_sha256 = "other"; }},
      {"starting weights", [](StoredRun& run) { run.models[0].training.init_weight_norm = 27.3; }},
      {"batches", [](StoredRun& run) { run.models[0].training.data_sha256 = "other"; }},
      {"definitions", [](StoredRun& run) { run.models[0].training.definition = "{}"; }},
      {"definitions", [](StoredRun& run) { ++run.models[0].training.n_params; }},
      {"steps", [](StoredRun& run) {
         run.steps = 2;
         run.models[0].training.losses = run.models[1].training.losses = {3, 2};
       }}};
  for (const auto& [reported, apply] : changes) {
    StoredRun run = sample_run();
    apply(run);
    const compare::Cell judgement = judged(sample_run(), run);
    EXPECT_EQ(judgement.verdict, Verdict::kNotComparable) << reported;
    EXPECT_TRUE(contains(judgement.reason, reported));
  }
}

TEST(Pair, ComparesWhatSubsetsShareAndSaysSo) {
  StoredRun run = sample_run({"gru", "tcn"});
  const compare::Comparison comparison = compare_records({sample_run(), run});
  EXPECT_EQ(comparison.verdict, Verdict::kIdentical);
  EXPECT_EQ(join(comparison.not_shared), "lstm, tcn");
  EXPECT_TRUE(contains(join(comparison.notes), "only what the runs share"));

  run.models[1].error = "crashed";
  EXPECT_EQ(compare_records({sample_run(), run}).verdict, Verdict::kUnfinished);
  EXPECT_EQ(compare_records({sample_run(), sample_run({"tcn"})}).verdict, Verdict::kNotComparable);
}

TEST(Scorecard, PassesOnlyWhatWasChecked) {
  StoredRun run = sample_run();
  EXPECT_EQ(compare_records({run}).verdict, Verdict::kAgree);
  run.models[1].verification = Verification{.passed = true, .checks = {}};
  EXPECT_EQ(compare_records({run}).verdict, Verdict::kUnchecked);
  EXPECT_EQ(compare_records({sample_run({})}).verdict, Verdict::kMissing);
}

TEST(Scorecard, SummarisesACurve) {
  std::vector<double> losses(20, 2);
  losses[0] = 11;
  losses[1] = 2.5;
  losses[18] = 1;
  losses[19] = 3;
  const checks::CurveSummary summary = checks::summarize_curve(losses);
  EXPECT_EQ(summary.final, 3);
  EXPECT_EQ(summary.best, 1);
  EXPECT_EQ(summary.step_at_90_percent, 2);
  EXPECT_DOUBLE_EQ(summary.late_spread, std::sqrt(2));
  losses[5] = kNotMeasured;
  EXPECT_TRUE(std::isnan(checks::summarize_curve(losses).best));
}

}  // namespace
}  // namespace lockstep::testing
