#include "run/diagnosis.h"

#include <gtest/gtest.h>

#include "support/scratch_directory.h"

namespace lockstep::run {
namespace {

using probes::Round;

/// Diagnoses the CPU with one made-up probe.
RunOutcome diagnose_with(const std::function<void(Round&)>& work, double seconds = 3600) {
  const testing::ScratchDirectory scratch;
  DiagnosisSettings settings;
  settings.run.out = scratch.path() / "out";
  settings.run.device = {.name = "cpu", .threads = 1};
  settings.seconds = seconds;
  settings.seed = 0xFFFFFFFF;
  settings.probes = {{"made_up", "nothing", "GB/s", true, 0, work}};
  RunObserver silent;
  return diagnose(settings, silent);
}

TEST(Diagnosis, AProbeWithoutTimeIsNoPassAndNoWrongResult) {
  const RunOutcome outcome = diagnose_with([](Round& round) { round.checked = 1; }, 0.5);
  EXPECT_FALSE(outcome.passed());
  EXPECT_EQ(outcome.record.models.at(0).error, "there was no time for it within --seconds 0.5");
  EXPECT_FALSE(outcome.record.models.at(0).wrong_result);
}

TEST(Diagnosis, AProbeThatChecksNothingIsNoPass) {
  EXPECT_EQ(diagnose_with([](Round&) {}).record.models.at(0).error, "it checked nothing");
}

TEST(Diagnosis, AProbeThatHasRunCannotBeSkipped) {
  int turns = 0;
  const RunOutcome outcome = diagnose_with([&](Round& round) {
    if (++turns == 2) throw probes::Unsupported("it has gone");
    round.checked = 1;
  });
  EXPECT_EQ(outcome.record.models.at(0).error, "it has gone");
}

TEST(Diagnosis, ALateFailureRecordsTheSeedOfItsOwnRound) {
  std::vector<uint64_t> draws;
  const RunOutcome outcome = diagnose_with([&](Round& round) {
    draws.push_back(round.random());
    if (draws.size() == 4) throw probes::WrongResult("wrong");
    round.checked = 1;
  });
  const ProbeRecord probe = outcome.record.models.at(0).probe.value_or(ProbeRecord{});
  EXPECT_EQ(probe.rounds, 4);
  EXPECT_EQ(probe.checked, 3);
  EXPECT_EQ(probe.failed_seed, 2);
  EXPECT_EQ(draws.back(), std::mt19937_64(2)());
  EXPECT_NE(probe.command.find("--only made_up --seed 2 "), std::string::npos);
}

}  // namespace
}  // namespace lockstep::run
