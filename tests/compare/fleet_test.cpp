#include <gtest/gtest.h>

#include <random>

#include "support/sample_comparison.h"
#include "support/text_assertions.h"

namespace lockstep::testing {
namespace {

using Indices = std::vector<size_t>;

Indices outliers_of(const compare::Comparison& comparison) {
  Indices outliers;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (comparison.rows[run].outlier) {
      outliers.push_back(run);
    }
  }
  return outliers;
}

StoredRun rank_of(int64_t rank, int64_t world_size) {
  StoredRun run = sample_run();
  run.rank = RankRecord{"srun", rank, 0, world_size};
  return run;
}

TEST(Fleet, NamesTheModelAndStepWhereARunLeftTheMajority) {
  std::vector<StoredRun> runs(5, sample_run());
  EXPECT_EQ(compare_records(runs).verdict, Verdict::kIdentical);
  flip_loss_bit(runs[0].models[1], 17);
  const compare::Comparison comparison = compare_records(runs);
  EXPECT_EQ(comparison.verdict, Verdict::kWrongResult);
  EXPECT_EQ(outliers_of(comparison), Indices{0});
  EXPECT_TRUE(contains(comparison.rows[0].reason, "gru: outside the majority"));
  EXPECT_TRUE(contains(comparison.rows[0].reason, "step 17"));
  EXPECT_EQ(comparison.columns[1].bit_groups, (Indices{4, 1}));
}

TEST(Fleet, WithoutAMajorityPassesAndBlamesNobody) {
  std::vector<StoredRun> runs(4, sample_run());
  flip_loss_bit(runs[1].models[0], 5);
  runs[3] = runs[1];
  const compare::Comparison comparison = compare_records(runs);
  EXPECT_EQ(outliers_of(comparison), Indices{});
  EXPECT_TRUE(contains(comparison.columns[0].gravest.reason, "no majority"));
  for (const compare::RunRow& run : comparison.rows) {
    EXPECT_EQ(run.verdict, Verdict::kWrongResult);
  }
}

TEST(Fleet, TwoFusedRunsMustMatchAmongAnyOthers) {
  StoredRun flipped = sample_run();
  flip_loss_bit(flipped.models[0], 5);
  const compare::Comparison comparison =
      compare_records({python_run(1), sample_run(), flipped, reference_run(2), reference_run(3)});
  EXPECT_EQ(comparison.verdict, Verdict::kWrongResult);
}

TEST(Fleet, ReportsTheWeakestEvidenceOfAPass) {
  const compare::Comparison comparison =
      compare_records({sample_run(), reference_run(1), python_run(2)});
  EXPECT_EQ(comparison.verdict, Verdict::kAgree);
  EXPECT_EQ(comparison.columns[0].gravest.oracle, Oracle::kLosses);
}

TEST(Fleet, FindsExactlyTheBadMinorityOfAnyMixOfRuns) {
  std::mt19937 generator(3);
  const std::vector<Change> all_faults = faults();
  for (int round = 0; round < 300; ++round) {
    std::vector<StoredRun> runs;
    for (int count = 3 + static_cast<int>(generator() % 8); count > 0; --count) {
      const size_t kind = generator() % 3;
      runs.push_back(kind == 0 ? sample_run() : (kind == 1 ? reference_run : python_run)(count));
    }
    ASSERT_TRUE(is_pass(compare_records(runs).verdict)) << round;
    const size_t bad = generator() % runs.size();
    if (generator() % 2 == 0) {
      all_faults[generator() % all_faults.size()].apply(runs[bad]);
    } else {
      runs[bad] = generator() % 2 == 0 ? reference_run(20) : python_run(20);
      scale_losses(runs[bad].models[0], round % 20, 1.6);
    }
    const compare::Comparison comparison = compare_records(runs);
    ASSERT_EQ(words_of(comparison.verdict).exit_code, 1) << round;
    ASSERT_EQ(outliers_of(comparison), Indices{bad}) << round;
  }
}

TEST(Fleet, ARunWithOtherSettingsOrModelsIsNotComparable) {
  StoredRun other_seed = sample_run();
  ++other_seed.seed;
  for (const StoredRun& odd : {other_seed, sample_run({"tcn"})}) {
    const compare::Comparison comparison = compare_records({odd, sample_run(), sample_run()});
    EXPECT_EQ(comparison.verdict, Verdict::kNotComparable);
    EXPECT_EQ(outliers_of(comparison), Indices{0});
  }
}

TEST(Fleet, NamesMissingRanks) {
  EXPECT_EQ(compare_records({rank_of(2, 3), rank_of(0, 3), rank_of(1, 3)}).verdict,
            Verdict::kIdentical);
  const compare::Comparison comparison =
      compare_records({rank_of(0, 5), rank_of(2, 5), rank_of(3, 5)});
  EXPECT_EQ(comparison.verdict, Verdict::kMissing);
  EXPECT_EQ(comparison.missing_ranks, (std::vector<int64_t>{1, 4}));
  const compare::Comparison two_launches =
      compare_records({rank_of(0, 2), rank_of(1, 2), rank_of(0, 2)});
  EXPECT_EQ(two_launches.missing_ranks, std::vector<int64_t>{1});
}

TEST(Baseline, BlamesExactlyTheBadRunsHoweverManyTheyAre) {
  std::mt19937 generator(5);
  for (int round = 0; round < 300; ++round) {
    std::vector<StoredRun> runs = {round % 3 == 0 ? reference_run(9) : sample_run()};
    Indices bad;
    for (size_t run = 1, count = 3 + generator() % 6; run < count; ++run) {
      runs.push_back(round % 3 != 0 && generator() % 2 == 0 ? sample_run()
                                                            : reference_run(static_cast<int>(run)));
      if (generator() % 3 != 0) {
        scale_losses(runs.back().models[0], 2, 1.6);
        bad.push_back(run);
      }
    }
    const compare::Comparison comparison = compare_records(runs, {.baseline = "run0"});
    ASSERT_EQ(outliers_of(comparison), bad) << round;
    ASSERT_EQ(comparison.first_bad.value_or(0), bad.empty() ? 0 : bad[0]) << round;
    ASSERT_EQ(is_pass(comparison.verdict), bad.empty()) << round;
    ASSERT_TRUE(is_pass(comparison.rows[0].verdict)) << round;
  }
}

TEST(Baseline, WithoutBitsOfItsOwnLeavesTheOthersToVote) {
  StoredRun flipped = sample_run();
  flip_loss_bit(flipped.models[0], 30);
  for (const StoredRun& baseline : {python_run(1), sample_run({"gru"})}) {
    const compare::Comparison comparison =
        compare_records({baseline, sample_run(), flipped, sample_run()}, {.baseline = "run0"});
    EXPECT_EQ(outliers_of(comparison), Indices{2});
  }
}

TEST(Baseline, ThatFailedIsBlamedAlone) {
  for (const auto& [reported, apply] : faults()) {
    StoredRun baseline = sample_run();
    apply(baseline);
    const compare::Comparison comparison =
        compare_records({baseline, sample_run(), sample_run()}, {.baseline = "run0"});
    EXPECT_EQ(words_of(comparison.verdict).exit_code, 1) << reported;
    EXPECT_EQ(outliers_of(comparison), Indices{0}) << reported;
  }
}

TEST(Fleet, NamesSlowMachinesOnlyAmongTheSameDevice) {
  std::vector<StoredRun> runs = {timed_run(1), timed_run(1.02), timed_run(3), timed_run(9),
                                 timed_run(9)};
  runs[3].device_name = runs[4].device_name = "Other CPU";
  const compare::Comparison comparison = compare_records(runs);
  EXPECT_EQ(comparison.verdict, Verdict::kIdentical);
  for (size_t run = 0; run < runs.size(); ++run) {
    EXPECT_EQ(comparison.rows[run].topics.contains(compare::Finding::Topic::kSlow), run == 2)
        << run;
  }
  const compare::Comparison gated = compare_records(runs, {.max_slowdown = 10});
  EXPECT_EQ(gated.verdict, Verdict::kSlow);
  EXPECT_EQ(outliers_of(gated), Indices{2});
  EXPECT_EQ(compare_records(runs, {.max_slowdown = 300}).verdict, Verdict::kIdentical);
}

}  // namespace
}  // namespace lockstep::testing
