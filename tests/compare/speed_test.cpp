#include <gtest/gtest.h>

#include "core/text.h"
#include "support/sample_comparison.h"
#include "support/text_assertions.h"

namespace lockstep::testing {
namespace {

Verdict gated(const StoredRun& right, double percent) {
  return compare_records({timed_run(1), right}, {.max_slowdown = percent}).verdict;
}

compare::SpeedRatio mean_against(const StoredRun& right) {
  return compare_records({timed_run(1), right}).mean_speed.value_or(compare::SpeedRatio{});
}

TEST(Speed, IsTheRightOverTheLeftWithBothKindsOfNoise) {
  const compare::Interval ratio = mean_against(timed_run(0.25)).typical;
  EXPECT_NEAR(ratio.value, 4, 1e-12);
  EXPECT_NEAR(ratio.low, 4 * 0.99 / 1.01 / compare::kCpuProcessNoise, 1e-12);
  EXPECT_NEAR(ratio.high, 4 * 1.01 / 0.99 * compare::kCpuProcessNoise, 1e-12);
  EXPECT_EQ(compare::reading_of(ratio), "faster");
  EXPECT_EQ(compare::reading_of(mean_against(timed_run(4)).typical), "slower");
  EXPECT_EQ(compare::reading_of(mean_against(timed_run(1.01)).typical), "within noise");
}

TEST(Speed, TheMeanIsGeometric) {
  StoredRun run = timed_run(1);
  set_speed(run.models[0], 1.0 / 16);
  EXPECT_NEAR(mean_against(run).typical.value, 4, 1e-12);
}

TEST(SpeedGate, TripsJustBeyondTheLimitAndTheNoise) {
  const double edge = 1.1 * compare::kCpuProcessNoise * 1.01 / 0.99;
  EXPECT_EQ(gated(timed_run(0.999 * edge), 10), Verdict::kIdentical);
  EXPECT_EQ(gated(timed_run(1.001 * edge), 10), Verdict::kSlow);
  EXPECT_EQ(gated(timed_run(0.1), 0), Verdict::kIdentical);
  EXPECT_EQ(compare_records({timed_run(1), timed_run(9)}).verdict, Verdict::kIdentical);
}

TEST(SpeedGate, AllowsLessNoiseOnAGpuOrWhenTold) {
  StoredRun baseline = timed_run(1);
  StoredRun slower = timed_run(1.25);
  EXPECT_EQ(gated(slower, 0), Verdict::kIdentical);
  const compare::CompareOptions quiet{.max_slowdown = 0, .noise = 5};
  EXPECT_EQ(compare_records({baseline, slower}, quiet).verdict, Verdict::kSlow);
  EXPECT_EQ(compare_records({baseline, baseline, slower}, quiet).verdict, Verdict::kSlow);
  baseline.device = slower.device = "cuda";
  EXPECT_EQ(compare_records({baseline, slower}, {.max_slowdown = 0}).verdict, Verdict::kSlow);
}

TEST(SpeedGate, TripsWhereItSaysThatItWill) {
  for (const char* device : {"cpu", "cuda", "mps"}) {
    const auto on_device = [&](double step_seconds) {
      StoredRun run = timed_run(step_seconds);
      run.device = device;
      return run;
    };
    const auto against = [&](const StoredRun& run) {
      return compare_records({on_device(1), run}, {.max_slowdown = 10});
    };
    const compare::Gate gate = against(on_device(1)).gate.value_or(compare::Gate{});
    for (const double margin : {0.999, 1.001}) {
      const Verdict expected = margin > 1 ? Verdict::kSlow : Verdict::kIdentical;
      const auto past = [&](double percent) { return margin * (1 + percent / 100); };
      EXPECT_EQ(against(on_device(past(gate.mean))).verdict, expected) << device;
      StoredRun one_slow = on_device(0.1);
      set_speed(one_slow.models[0], past(gate.one_model));
      EXPECT_EQ(against(one_slow).verdict, expected) << device;
      StoredRun stalled = on_device(1);
      stalled.models[0].steps_per_second = stalled.models[1].steps_per_second =
          1 / past(gate.whole_loop);
      EXPECT_EQ(against(stalled).verdict, expected) << device;
    }
    EXPECT_EQ(against(on_device(1.25)).verdict == Verdict::kSlow, device == std::string("cuda"));
  }
}

TEST(SpeedGate, SeesOneSlowModelBehindAFastOne) {
  StoredRun run = timed_run(0.25);
  set_speed(run.models[1], 4);
  EXPECT_EQ(gated(run, 10), Verdict::kSlow);
}

TEST(SpeedGate, SeesStallsThatTheMedianHides) {
  StoredRun run = timed_run(1);
  run.models[0].steps_per_second = run.models[1].steps_per_second = 0.5;
  EXPECT_EQ(gated(run, 10), Verdict::kSlow);
}

TEST(SpeedGate, HoldsAcrossPathsAndPrecisions) {
  StoredRun run = timed_run(3);
  run.models[0].training.path = "reference";
  run.precision.compute = "bf16";
  const compare::Comparison comparison = compare_records({timed_run(1), run}, {.max_slowdown = 10});
  EXPECT_EQ(comparison.verdict, Verdict::kSlow);
  EXPECT_TRUE(contains(join(comparison.notes), "different paths"));
}

TEST(SpeedGate, DoesNotPassWithoutTimings) {
  for (const double rate : {kNotMeasured, 0.0, -1.0, HUGE_VAL}) {
    StoredRun run = timed_run(1);
    run.models[0].training.speed.reset();
    run.models[0].steps_per_second = rate;
    EXPECT_EQ(gated(run, 10), Verdict::kNotComparable) << rate;
    EXPECT_EQ(compare_records({timed_run(1), timed_run(1), run}, {.max_slowdown = 10}).verdict,
              Verdict::kNotComparable)
        << rate;
  }
}

}  // namespace
}  // namespace lockstep::testing
