#include "ranks/supervisor.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>

namespace lockstep::ranks {
namespace {

int finish_and_then_hang(Progress& /*progress*/) {
  return std::atexit([] { ::pause(); });  // 0
}

TEST(SupervisorDeathTest, ATimeOutWhileExitingKeepsTheResult) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Supervision supervision;
  supervision.timeout_seconds = 1;
  supervision.on_stop = [](const StopRecord&, bool) {};
  EXPECT_EXIT(std::exit(supervise(supervision, finish_and_then_hang)), ::testing::ExitedWithCode(0),
              "");
}

}  // namespace
}  // namespace lockstep::ranks
