#include "ranks/rendezvous.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <condition_variable>
#include <future>
#include <map>

#include "ranks/group.h"

namespace lockstep::ranks {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class Rendezvous : public ::testing::Test, public MeetingStore {
 protected:
  void set(const std::string& key, const std::string& value) override {
    const std::lock_guard lock(mutex_);
    keys_[key] = value;
    ++writes_;
    changed_.notify_all();
  }
  std::string get(const std::string& key) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return keys_.contains(key); });
    return keys_[key];
  }
  bool has(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    return keys_.contains(key);
  }

  static Attendee attendee(int rank, int ranks) {
    return {rank, ranks, "", "/job", "", {"--steps 1", "--seed 1"}};
  }

  /// "met" and the id, or the cause and message of its failure.
  std::future<std::string> start(const Attendee& own, bool outlives = true, double timeout = 600) {
    return std::async(std::launch::async, [=, this] {
      try {
        return "met " + meet(*this, own, outlives, timeout);
      } catch (const GroupBroken& broken) {
        return broken.cause() + ": " + broken.what();
      }
    });
  }

  std::vector<std::string> meet_all(const std::vector<Attendee>& all) {
    std::vector<std::future<std::string>> ranks;
    for (const Attendee& own : all) ranks.push_back(start(own));
    std::vector<std::string> results;
    for (auto& rank : ranks) results.push_back(rank.get());
    return results;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> keys_;
  int writes_ = 0;
};

TEST_F(Rendezvous, ARestartIsNotMisledByWhatTheStoreStillHolds) {
  const auto before = meet_all({attendee(0, 3), attendee(1, 3), attendee(2, 3)});
  EXPECT_THAT(before[0], StartsWith("met "));
  EXPECT_THAT(before, Each(before[0]));
  // A restart that rank 0 never reached, and then one with a host fewer, which it reaches last.
  EXPECT_THAT(start(attendee(1, 3), true, 0.1).get(), StartsWith("lost_rank"));
  const int writes = writes_;
  auto early = start(attendee(1, 2));
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return writes_ > writes; });
  }
  const std::string after = start(attendee(0, 2)).get();
  EXPECT_THAT(after, StartsWith("met "));
  EXPECT_EQ(early.get(), after);
  EXPECT_NE(after, before[0]);
}

TEST_F(Rendezvous, OtherFlagsOnAnyRankAreRefusedOnAll) {
  for (const int odd : {0, 2}) {
    std::vector all{attendee(0, 3), attendee(1, 3), attendee(2, 3)};
    all[odd].purpose[1] = "--seed 2";
    EXPECT_THAT(
        meet_all(all),
        Each(odd == 0 ? "request: was refused (rank 1 has --seed 1, but rank 0 has --seed 2)"
                      : "request: was refused (rank 2 has --seed 2, but rank 0 has --seed 1)"));
  }
}

TEST_F(Rendezvous, ARankOfAnotherJobIsRefused) {
  std::vector strangers{attendee(1, 3), attendee(1, 2), attendee(1, 2)};
  strangers[1].job = "7.0";
  strangers[2].directory = "/other";
  auto first = start(attendee(0, 2), false);
  for (const Attendee& stranger : strangers) {
    EXPECT_THAT(start(stranger, false).get(), StartsWith("request: was refused (rank 1 is of"));
  }
  const std::string second = start(attendee(1, 2), false).get();
  EXPECT_THAT(second, StartsWith("met "));
  EXPECT_EQ(first.get(), second);

  for (const Attendee& stranger : strangers) {
    EXPECT_THAT(meet_all({attendee(0, 2), stranger}), Each(HasSubstr("another job")));
  }
}

TEST_F(Rendezvous, OneJobMayHaveSeveralPaths) {
  for (const auto proof : {&Attendee::job, &Attendee::series}) {
    std::vector all{attendee(0, 2), attendee(1, 2)};
    all[1].directory = "/mnt/job";
    all[0].*proof = all[1].*proof = "7";
    EXPECT_THAT(meet_all(all), Each(StartsWith("met ")));
  }
}

}  // namespace
}  // namespace lockstep::ranks
