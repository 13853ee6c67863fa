#include "ranks/parting.h"

#include <gtest/gtest.h>

namespace lockstep::ranks {
namespace {

std::string cause_of(const RankState& rank) {
  return reason_to_part(rank, 60).value_or(Parting{"goes on", ""}).cause;
}

TEST(Parting, ARankGivesUpAfterItsTimeOutAndBlamesNoOne) {
  EXPECT_EQ(cause_of({.waited = 59}), "goes on");
  EXPECT_EQ(cause_of({.waited = 61}), "lost_rank");
  EXPECT_EQ(cause_of({.busy = 1e6}), "goes on");
  EXPECT_EQ(cause_of({.busy = 61, .alarm = Alarm::kRankEnded}), "lost_rank");
}

TEST(Parting, OfThoseThatWereGivenUpOnOnlyAHungRankIsAtFault) {
  constexpr Alarm kAbsent = Alarm::kRankAbsent;
  EXPECT_EQ(cause_of({.busy = 61, .alarm = kAbsent}), "timeout");
  EXPECT_EQ(cause_of({.busy = 59, .alarm = kAbsent}), "goes on");
  EXPECT_EQ(cause_of({.waited = 1, .alarm = kAbsent}), "lost_rank");
  EXPECT_EQ(cause_of({.suspended = true, .alarm = kAbsent}), "lost_rank");
  EXPECT_EQ(cause_of({.busy = 61, .started = false, .alarm = kAbsent}), "lost_rank");
  EXPECT_EQ(cause_of({.busy = 601, .started = false, .alarm = kAbsent}), "timeout");
}

TEST(Parting, WhenTheTimeIsUpOnlyARankThatStandsStillIsAtFault) {
  EXPECT_EQ(cause_of({.busy = 10, .time_is_up = true}), "timeout");
  EXPECT_EQ(cause_of({.busy = 0.1, .time_is_up = true}), "request");
  EXPECT_EQ(cause_of({.waited = 0.1, .time_is_up = true}), "request");
  EXPECT_EQ(cause_of({.waited = 10, .time_is_up = true}), "lost_rank");
  EXPECT_EQ(cause_of({.suspended = true, .time_is_up = true}), "lost_rank");
}

}  // namespace
}  // namespace lockstep::ranks
