#include "ranks/identity.h"

#include <gtest/gtest.h>

#include <future>
#include <regex>
#include <set>

#include "support/scratch_directory.h"

namespace lockstep::ranks {
namespace {

class Launches : public ::testing::Test {
 protected:
  Launch start(int rank, int world_size, const std::string& job = "", bool resume = false) const {
    Launch launch{.rank = {"torchrun", rank, rank, world_size}, .job = job};
    launch.record = join_launch(out.path(), launch, resume);
    return launch;
  }

  int64_t number(int rank, int world_size, const std::string& job = "", bool resume = false) const {
    return start(rank, world_size, job, resume).record.value().number;
  }

  testing::ScratchDirectory out;
};

TEST(RandomId, IsAUuidAndNeverTheSame) {
  EXPECT_TRUE(
      std::regex_match(random_id(), std::regex("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")));
  EXPECT_NE(random_id(), random_id());
}

TEST_F(Launches, ARankThatComesAgainOpensTheNext) {
  EXPECT_EQ(number(1, 2), 1);
  EXPECT_EQ(number(0, 2), 1);
  EXPECT_EQ(number(0, 2), 2);
  EXPECT_EQ(number(1, 2), 2);
}

TEST_F(Launches, AnotherSizeOrJobOpensTheNext) {
  EXPECT_EQ(number(2, 3), 1);
  EXPECT_EQ(number(0, 2), 2);
  EXPECT_EQ(number(1, 2, "job 7\n.0"), 3);
  EXPECT_EQ(number(0, 2, "job 7\n.0"), 3);
}

TEST_F(Launches, AFreeSeatClosesInTimeUnlessTheJobIsNamed) {
  const auto age = [&](const char* launch) {
    const auto folder = out / ".ranks/launches" / launch;
    last_write_time(folder, last_write_time(folder) - std::chrono::hours(1));
  };
  EXPECT_EQ(number(0, 2), 1);
  age("1");
  EXPECT_EQ(number(1, 2), 2);
  EXPECT_EQ(number(0, 2, "7.0"), 3);
  age("3");
  EXPECT_EQ(number(1, 2, "7.0"), 3);
}

TEST_F(Launches, AResumedRankStaysInItsLaunch) {
  EXPECT_EQ(number(0, 2, "7.0"), 1);
  EXPECT_EQ(number(0, 2, "8.0", /*resume=*/true), 1);
  EXPECT_EQ(number(1, 2, "8.0", /*resume=*/true), 1);
}

TEST_F(Launches, ARankThatTookTheSeatOfADeadOneMovesToItsOwnLaunch) {
  const Launch alone = start(0, 2);
  const Launch early = start(1, 2);
  const Launch late = start(0, 2);
  EXPECT_EQ(confirm_launch(out.path(), alone).number, 1);
  EXPECT_EQ(confirm_launch(out.path(), early).number, 2);
  EXPECT_EQ(confirm_launch(out.path(), late).number, 2);
}

TEST_F(Launches, RanksThatStartAtOnceAgree) {
  constexpr int kRanks = 16;
  std::set<std::string> series;
  for (int launch = 1; launch <= 10; ++launch) {
    std::vector<std::future<Launch>> ranks(kRanks);
    for (int rank = 0; rank < kRanks; ++rank) {
      ranks[rank] = std::async(std::launch::async, [=, this] { return start(rank, kRanks); });
    }
    for (std::future<Launch>& rank : ranks) {
      const LaunchRecord record = rank.get().record.value();
      EXPECT_EQ(record.number, launch);
      series.insert(record.series);
    }
  }
  EXPECT_EQ(series.size(), 1);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(out / ".ranks/launches"), {}), 2);
}

}  // namespace
}  // namespace lockstep::ranks
