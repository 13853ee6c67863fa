#include <gtest/gtest.h>

#include "compare/loss_curve.h"
#include "core/text.h"
#include "support/sample_comparison.h"
#include "support/text_assertions.h"

namespace lockstep::testing {
namespace {

/// Of the first model, which must also decide the whole, and do so with the sides swapped.
compare::Judgement judged(const RunRecord& one, const RunRecord& other) {
  const compare::Comparison comparison = compare_records({one, other});
  EXPECT_EQ(comparison.verdict, comparison.models[0].judgement.verdict);
  EXPECT_EQ(compare_records({other, one}).verdict, comparison.verdict);
  return comparison.models[0].judgement;
}

TEST(Pair, EqualBitsAreIdentical) {
  const compare::Judgement judgement = judged(sample_run(), sample_run());
  EXPECT_EQ(judgement.verdict, compare::Verdict::kIdentical);
  EXPECT_EQ(judgement.evidence, compare::Evidence::kBits);
}

TEST(Pair, OneBitConvictsFusedRunsAtAnyStep) {
  for (int64_t step = 0; step < kSampleSteps; ++step) {
    RunRecord run = sample_run();
    flip_loss_bit(run.models[0], step);
    const compare::Judgement judgement = judged(sample_run(), run);
    EXPECT_EQ(judgement.verdict, compare::Verdict::kDiffer);
    EXPECT_EQ(judgement.first_unequal_step, step);
  }
}

TEST(Pair, EqualLossesDoNotVouchForTheWeights) {
  RunRecord run = sample_run();
  run.models[0].weights_sha256 = "other";
  EXPECT_EQ(judged(sample_run(), run).verdict, compare::Verdict::kDiffer);
  run.models[0].weights_sha256 = "";
  EXPECT_EQ(judged(run, run).verdict, compare::Verdict::kNotComparable);
}

TEST(Pair, EqualWeightsMustGiveTheSameProbe) {
  for (const auto figure :
       {&ModelRecord::probe_mean, &ModelRecord::probe_absmax, &ModelRecord::probe_sum}) {
    RunRecord fused = sample_run();
    fused.models[0].*figure = std::nextafter(fused.models[0].*figure, 0.0);
    EXPECT_EQ(judged(sample_run(), fused).verdict, compare::Verdict::kDiffer);
    EXPECT_TRUE(compare_records({sample_run(), fused, sample_run()}).run_outcomes[1].outlier);
    RunRecord reference = reference_run(1);
    reference.models[0].*figure += 1e-4;
    EXPECT_EQ(judged(reference_run(1), reference).verdict, compare::Verdict::kIdentical);
    reference.models[0].*figure += 5;
    EXPECT_EQ(judged(reference_run(1), reference).verdict, compare::Verdict::kDiffer);
  }
}

TEST(Pair, BitsAreRequiredOnlyWithinOneNumericsVersion) {
  RunRecord run = sample_run();
  flip_loss_bit(run.models[0], 3);
  run.numerics_version = 2;
  const compare::Judgement judgement = judged(sample_run(), run);
  EXPECT_EQ(judgement.verdict, compare::Verdict::kAgree);
  EXPECT_TRUE(contains(join(judgement.notes), "numerics_version"));
}

TEST(Pair, NamesTheStrongestEvidenceThatBothRunsHold) {
  const compare::Judgement checked = judged(sample_run(), reference_run(1));
  EXPECT_EQ(checked.verdict, compare::Verdict::kAgree);
  EXPECT_EQ(checked.evidence, compare::Evidence::kFloat64Check);
  const compare::Judgement unchecked = judged(sample_run(), python_run(1));
  EXPECT_EQ(unchecked.verdict, compare::Verdict::kAgree);
  EXPECT_EQ(unchecked.evidence, compare::Evidence::kLosses);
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
      RunRecord run = make(2);
      scale_losses(run.models[0], from_step, factor);
      const compare::Judgement judgement = judged(make(1), run);
      EXPECT_EQ(judgement.verdict, compare::Verdict::kDiffer);
      EXPECT_TRUE(contains(judgement.reason, reported));
    }
  }
}

TEST(Pair, PointsOutEarlyDrift) {
  RunRecord run = python_run(2);
  EXPECT_TRUE(judged(python_run(1), run).notes.empty());
  scale_losses(run.models[0], 2, 1.0003);
  const compare::Judgement judgement = judged(python_run(1), run);
  EXPECT_EQ(judgement.verdict, compare::Verdict::kAgree);
  EXPECT_TRUE(contains(join(judgement.notes), "early drift"));
}

TEST(Pair, Tf32ExcusesOnlyTheModelsThatUseIt) {
  RunRecord run = python_run(2);
  run.precision.cudnn_tf32 = true;
  scale_losses(run.models[0], 0, 1.00005);
  const compare::Judgement judgement = judged(python_run(1), run);
  EXPECT_EQ(judgement.verdict, compare::Verdict::kAgree);
  EXPECT_TRUE(contains(join(judgement.notes), "TF32"));
  run.models[0].mixer = "MambaMixer";
  EXPECT_EQ(judged(python_run(1), run).verdict, compare::Verdict::kDiffer);
}

TEST(Pair, BlamesThePythonToolsS4StartOnlyWhileTheLateLossesAgree) {
  RunRecord run = python_run(1);
  run.models[0].mixer = "UpstreamS4Mixer";
  run.models[0].losses[0] *= 1.01;
  const compare::Comparison comparison = compare_records({sample_run(), run});
  EXPECT_EQ(comparison.verdict, compare::Verdict::kAgree);
  EXPECT_TRUE(comparison.models[0].judgement.left_out);
  EXPECT_TRUE(contains(comparison.models[0].judgement.reason, "starting weights"));

  RunRecord s4_alone = run;
  s4_alone.models.pop_back();
  s4_alone.requested.pop_back();
  EXPECT_EQ(judged(sample_run(), s4_alone).verdict, compare::Verdict::kNotComparable);
  scale_losses(run.models[0], 20, 2);
  EXPECT_EQ(judged(sample_run(), run).verdict, compare::Verdict::kNotComparable);
}

TEST(Pair, RefusesRunsThatWereSetUpDifferently) {
  const std::vector<Change> changes = {
      {"seeds", [](RunRecord& run) { ++run.seed; }},
      {"sizes", [](RunRecord& run) { ++run.batch; }},
      {"sizes", [](RunRecord& run) { ++run.t_len; }},
      {"speed only", [](RunRecord& run) { run.precision.compute = "bf16"; }},
      {"learning rates", [](RunRecord& run) { run.models[0].lr = 1; }},
      {"starting weights", [](RunRecord& run) { run.models[0].init_sha256 = "other"; }},
      {"starting weights", [](RunRecord& run) { run.models[0].init_weight_norm = 27.3; }},
      {"batches", [](RunRecord& run) { run.models[0].data_sha256 = "other"; }},
      {"definitions", [](RunRecord& run) { run.models[0].definition = "{}"; }},
      {"definitions", [](RunRecord& run) { ++run.models[0].n_params; }},
      {"steps", [](RunRecord& run) {
         run.steps = 2;
         run.models[0].losses = run.models[1].losses = {3, 2};
       }}};
  for (const auto& [reported, apply] : changes) {
    RunRecord run = sample_run();
    apply(run);
    const compare::Judgement judgement = judged(sample_run(), run);
    EXPECT_EQ(judgement.verdict, compare::Verdict::kNotComparable) << reported;
    EXPECT_TRUE(contains(judgement.reason, reported));
  }
}

TEST(Pair, ComparesWhatSubsetsShareAndSaysSo) {
  RunRecord run = sample_run({"gru", "tcn"});
  const compare::Comparison comparison = compare_records({sample_run(), run});
  EXPECT_EQ(comparison.verdict, compare::Verdict::kIdentical);
  EXPECT_EQ(join(comparison.not_shared), "lstm, tcn");
  EXPECT_TRUE(contains(join(comparison.notes), "only the models that both runs share"));

  run.models[1].error = "crashed";
  EXPECT_EQ(compare_records({sample_run(), run}).verdict, compare::Verdict::kDiffer);
  EXPECT_EQ(compare_records({sample_run(), sample_run({"tcn"})}).verdict,
            compare::Verdict::kNotComparable);
}

TEST(Scorecard, PassesOnlyWhatWasChecked) {
  RunRecord run = sample_run();
  EXPECT_EQ(compare_records({run}).verdict, compare::Verdict::kAgree);
  run.models[1].verification = Verification{.passed = true, .checks = {}};
  EXPECT_EQ(compare_records({run}).verdict, compare::Verdict::kUnchecked);
  EXPECT_EQ(compare_records({sample_run({})}).verdict, compare::Verdict::kDiffer);
}

TEST(Scorecard, SummarisesACurve) {
  std::vector<double> losses(20, 2);
  losses[0] = 11;
  losses[1] = 2.5;
  losses[18] = 1;
  losses[19] = 3;
  const compare::CurveSummary summary = compare::summarize_curve(losses);
  EXPECT_EQ(summary.final, 3);
  EXPECT_EQ(summary.best, 1);
  EXPECT_EQ(summary.step_at_90_percent, 2);
  EXPECT_DOUBLE_EQ(summary.late_spread, std::sqrt(2));
  losses[5] = kNotMeasured;
  EXPECT_TRUE(std::isnan(compare::summarize_curve(losses).best));
}

}  // namespace
}  // namespace lockstep::testing
