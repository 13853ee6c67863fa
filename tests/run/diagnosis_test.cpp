#include "run/diagnosis.h"

#include <gtest/gtest.h>

#include "checks/standing.h"
#include "support/scratch_directory.h"
#include "support/trained_item.h"

namespace lockstep::run {
namespace {

using probes::Round;

/// Diagnoses the CPU with one made-up probe.
Outcome diagnose_with(const std::function<void(Round&)>& work, double seconds = 3600) {
  const testing::ScratchDirectory scratch;
  DiagnosisSettings settings;
  settings.run.out = scratch.path() / "out";
  settings.run.device = {.name = "cpu", .threads = 1};
  settings.seconds = seconds;
  settings.seed = 0xFFFFFFFF;
  settings.probes = {{"made_up", "nothing", "GB/s", true, 0, work}};
  Watcher silent;
  return diagnose(settings, silent);
}

TEST(Diagnosis, AProbeWithoutTimeIsNoPassAndNoWrongResult) {
  const Outcome outcome = diagnose_with([](Round& round) { round.checked = 1; }, 0.5);
  EXPECT_FALSE(checks::has_passed(outcome.record));
  EXPECT_EQ(outcome.record.items.at(0).error(), "there was no time for it within --seconds 0.5");
  EXPECT_FALSE(outcome.record.items.at(0).is_wrong());
}

TEST(Diagnosis, AProbeThatChecksNothingIsNoPass) {
  EXPECT_EQ(diagnose_with([](Round&) {}).record.items.at(0).error(), "it checked nothing");
}

TEST(Diagnosis, AProbeThatHasRunCannotBeSkipped) {
  int turns = 0;
  const Outcome outcome = diagnose_with([&](Round& round) {
    if (++turns == 2) throw probes::Unsupported("it has gone");
    round.checked = 1;
  });
  EXPECT_EQ(outcome.record.items.at(0).error(), "it has gone");
}

TEST(Diagnosis, ALateFailureRecordsTheSeedOfItsOwnRound) {
  std::vector<uint64_t> draws;
  const Outcome outcome = diagnose_with([&](Round& round) {
    draws.push_back(round.random());
    if (draws.size() == 4) throw probes::WrongResult("wrong");
    round.checked = 1;
  });
  const ProbeRecord probe = details_of<ProbeRecord>(outcome.record.items.at(0));
  EXPECT_EQ(probe.rounds, 4);
  EXPECT_EQ(probe.checked, 3);
  EXPECT_EQ(probe.failed_seed, 2);
  EXPECT_EQ(draws.back(), std::mt19937_64(2)());
  EXPECT_NE(probe.command.find("--only made_up --seed 2 "), std::string::npos);
}

}  // namespace
}  // namespace lockstep::run
