#include "measure/timing_watch.h"

#include <gtest/gtest.h>

#include <sstream>

#include "support/text_assertions.h"

#include "support/mock_nvml.h"

namespace lockstep::measure {
namespace {

TEST(TimingWatch, CountsWorkAndStolenTimeOnOurCoresOnly) {
  std::istringstream proc_stat(
      "cpu  9000 9000 9000 9000 0 0 0 0 0 0\n"
      "cpu0 1000 200 30 5555 7 7 7 4 0 0\n"
      "cpu1 7777 0 0 0 0 0 0 0 0 0\n"
      "cpu10 10000 0 0 5555\n"
      "intr 5 5 5 5 5\n");
  EXPECT_EQ(busy_ticks(proc_stat, {0, 10}), 11234);
}

TEST(TimingWatch, OtherWorkMattersOnlyWhenItTakesCoresThatTrainingNeeds) {
  const CpuUse start = {.wall = 100, .everyone = 500, .ours = 50};
  EXPECT_FALSE(was_busy(start, {110, 520, 69}, 2, 2));
  EXPECT_TRUE(was_busy(start, {110, 520, 63}, 2, 2));
  EXPECT_FALSE(was_busy(start, {110, 520, 60}, 2, 1));
  EXPECT_FALSE(was_busy(start, {110, 600, 60}, 16, 1));
}

TEST(Nvml, NamesTheDriverAndWhatThrottles) {
  const Nvml hot("GPU-hot", testing::mock_nvml());
  EXPECT_EQ(hot.driver(), "580.1");
  EXPECT_EQ(hot.throttle_reasons(), (std::vector<std::string>{"its power limit", "heat"}));
  EXPECT_TRUE(Nvml("GPU-idle", testing::mock_nvml()).throttle_reasons().empty());
}

TEST(Nvml, IsSilentWithoutTheGpuOrTheLibrary) {
  EXPECT_FALSE(Nvml("GPU-other", testing::mock_nvml()).sees_clocks());
  EXPECT_EQ(Nvml("", testing::mock_nvml()).driver(), "");
  EXPECT_EQ(Nvml("GPU-hot", "libabsent.so").driver(), "");
}

TEST(TimingWatch, ChargesThrottlingToAModel) {
  const Nvml hot("GPU-hot", testing::mock_nvml());
  TimingWatch watch(hot, 1);
  const auto throttled = [&] {
    const std::vector<std::string> warnings = watch.warnings();
    return !warnings.empty() && warnings.back().starts_with("the GPU");
  };
  for (int tries = 0; tries < 1000 && !throttled(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    watch.model_finished("slow");
  }
  ASSERT_TRUE(throttled());
  EXPECT_TRUE(testing::contains(watch.warnings().back(),
                                "throttled by heat and its power limit while timing slow"));

  // As in a later pass of a burn-in.
  for (int tries = 0; tries < 1000 && !watch.warnings().back().ends_with("later"); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    watch.model_finished(tries < 50 ? "slow" : "later");
  }
  EXPECT_TRUE(watch.warnings().back().ends_with("while timing slow, later"));
}

}  // namespace
}  // namespace lockstep::measure
