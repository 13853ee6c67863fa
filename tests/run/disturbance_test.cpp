#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>

#include "core/stopwatch.h"
#include "host/cores.h"
#include "lockstep/run.h"
#include "results/manifest_file.h"
#include "support/scratch_directory.h"

namespace lockstep::run {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

/// A burn-in of a tiny model, with a disturbance as its second pass begins.
class DisturbedBurnIn : public ::testing::Test, public RunObserver {
 protected:
  Manifest run_with(const std::function<void()>& disturbance, int threads) {
    RunSettings settings;
    settings.out = scratch_ / "run";
    settings.models = {{"a", "cnn", 8, 1, Lattice({3})}};
    settings.device = {"cpu", threads};
    settings.training.steps = 5;
    settings.training.measure = settings.training.verify = false;
    settings.repeat = 2;
    disturbance_ = disturbance;
    run_zoo(settings, *this);
    std::fesetround(FE_TONEAREST);
    return results::read_manifest(settings.out);
  }

  bool on_progress(const std::string& /*model*/, int64_t pass, int /*steps_done*/) override {
    if (pass == 2 && disturbance_) std::exchange(disturbance_, nullptr)();
    return true;
  }

 private:
  testing::ScratchDirectory scratch_;
  std::function<void()> disturbance_;
};

#ifdef __linux__
TEST_F(DisturbedBurnIn, OtherWorkIsNoticed) {
  const auto spin_elsewhere = [] {
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      for (const Stopwatch clock; clock.seconds() < 1;) continue;
      ::_exit(0);
    }
    ::waitpid(child, nullptr, 0);
  };
  const auto every_core = static_cast<int>(host::allowed_cores(::getpid()).size());
  EXPECT_THAT(run_with(spin_elsewhere, every_core).warnings, Contains(HasSubstr("was busy")));
}
#endif

TEST_F(DisturbedBurnIn, AChangeOfRoundingIsNamed) {
  const Manifest run = run_with([] { std::fesetround(FE_UPWARD); }, 1);
  EXPECT_THAT(run.items.at(0).error(), HasSubstr("pass 2 differs"));
  EXPECT_EQ(run.machine.float_mode, "upward");
  EXPECT_THAT(run.warnings, Contains(HasSubstr(R"(mode from "nearest" to "upward")")));
}

}  // namespace
}  // namespace lockstep::run
