#include "results/run_directory.h"

#include <gtest/gtest.h>

#include "checks/standing.h"
#include "results/manifest_file.h"
#include "support/sample_run.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"

namespace lockstep::results {
namespace {

namespace fs = std::filesystem;
using testing::fails_with;
using testing::files_below;
using testing::sample_run;
using testing::StoredRun;

class Directory : public ::testing::Test {
 protected:
  fs::path out() const { return scratch_ / "out"; }

  void write(const StoredRun& run) const {
    const Weights weights = testing::sample_weights();
    RunDirectory directory(out(), false);
    directory.write_manifest(run.read());
    for (const Item& model : run.read().items) {
      directory.write_model(model, &weights);
      directory.write_trace(model.name, "{}");
      directory.write_tensorboard(model);
    }
  }

  void put(const fs::path& name, const std::string& text) const {
    fs::create_directories((out() / name).parent_path());
    io::write_file_atomically(out() / name, text);
  }

  std::vector<Item> resume(const StoredRun& wanted) const {
    std::map<std::string, std::string> definitions;
    for (const StoredItem& model : wanted.models) {
      definitions[model.name] = model.training.definition;
    }
    return RunDirectory(out(), true).finished_models(wanted, definitions);
  }

 private:
  testing::ScratchDirectory scratch_;
};

TEST_F(Directory, RefusesASecondWriterUntilTheFirstIsDone) {
  {
    const RunDirectory first(out(), false);
    EXPECT_TRUE(fails_with("in use", [&] { RunDirectory(out(), false); }));
    EXPECT_TRUE(fails_with("in use", [&] { RunDirectory(out() / "", true); }));
  }
  EXPECT_FALSE(RunDirectory(out(), false).moved_to());
  EXPECT_TRUE(fs::is_empty(out()));
}

TEST_F(Directory, MovesEachEarlierRunAsideAndLeavesOtherFilesAlone) {
  write(sample_run());
  const auto first = files_below(out());
  put("notes.txt", "mine");
  put("lstm/plot.png", "mine");
  put("other/metrics.json", "{}");
  write(sample_run({"gru"}));
  EXPECT_EQ(files_below(out() / ".previous/1"), first);
  EXPECT_EQ(RunDirectory(out(), false).moved_to(), out() / ".previous/2");
  EXPECT_EQ(read_run(out() / ".previous/2").models.size(), 1U);
  fs::remove_all(out() / ".previous");
  const std::map<std::string, std::string> foreign = {
      {"notes.txt", "mine"}, {"lstm/plot.png", "mine"}, {"other/metrics.json", "{}"}};
  EXPECT_EQ(files_below(out()), foreign);
}

TEST_F(Directory, MovesARunWhoseManifestIsCut) {
  write(sample_run());
  fs::resize_file(out() / kManifestFile, 200);
  const auto earlier = files_below(out());
  write(sample_run());
  EXPECT_EQ(files_below(out() / ".previous/1"), earlier);
}

TEST_F(Directory, FinishesAMoveThatWasInterrupted) {
  write(sample_run());
  const auto earlier = files_below(out());
  fs::create_directories(out() / ".previous/moving/lstm");
  for (const char* moved : {"manifest.json", "lstm/weights.pt"}) {
    fs::rename(out() / moved, out() / ".previous/moving" / moved);
  }
  EXPECT_TRUE(resume(sample_run()).empty());
  EXPECT_EQ(files_below(out() / ".previous/1"), earlier);
}

TEST_F(Directory, NeverOverwritesAForeignFile) {
  for (const char* name : {"manifest.json", "lstm/weights.pt", "gru"}) {
    fs::remove_all(out());
    put(name, R"({"name": "mine"})");
    const auto before = files_below(out());
    EXPECT_TRUE(fails_with(name, [&] { write(sample_run()); }));
    EXPECT_EQ(files_below(out()), before);
  }
}

TEST_F(Directory, RefusesNamesThatLeaveIt) {
  EXPECT_TRUE(fails_with("cannot name a model", [&] { write(sample_run({"../outside"})); }));
  EXPECT_TRUE(fails_with("cannot name a model", [&] { write(sample_run({".previous"})); }));
}

TEST_F(Directory, ResumesOnlyWholeModelsAndKeepsTheRecordOfTheRest) {
  StoredRun run = sample_run({"whole", "failed", "cut", "altered", "no_metrics"});
  run.models[1].error = "out of memory";
  run.models[3].training.weights_sha256 = "0";
  write(run);
  fs::resize_file(out() / "cut/weights.pt", 100);
  fs::remove(out() / "no_metrics/metrics.json");
  Manifest resumed = run.read();
  resumed.items = resume(run);
  ASSERT_EQ(resumed.items.size(), 1U);
  EXPECT_EQ(resumed.items[0].name, "whole");

  RunDirectory directory(out(), true);
  directory.write_manifest(resumed);
  directory.write_model(sample_run({"failed"}).read().items[0], nullptr);
  EXPECT_EQ(directory.moved_to(), out() / ".previous/1");
  EXPECT_EQ(read_run(out() / ".previous/1").models[1].error, "out of memory");
  EXPECT_TRUE(fs::exists(out() / ".previous/1/failed/weights.pt"));
  EXPECT_FALSE(fs::exists(out() / "failed/weights.pt"));
  EXPECT_TRUE(fs::exists(out() / "whole/weights.pt"));
}

TEST_F(Directory, RefusesToResumeWithChangesAndTouchesNothing) {
  StoredRun earlier = sample_run();
  earlier.models[1].error = "failed";
  write(earlier);
  const auto before = files_below(out());
  const auto refuses = [&](std::string_view cause, void (*change)(StoredRun&)) {
    StoredRun wanted = sample_run();
    change(wanted);
    return fails_with(cause, [&] { resume(wanted); });
  };
  EXPECT_TRUE(refuses("--steps was 40 and is now 9", [](StoredRun& run) { run.steps = 9; }));
  EXPECT_TRUE(refuses("--seed", [](StoredRun& run) { run.seed = 9; }));
  EXPECT_TRUE(refuses("--device", [](StoredRun& run) { run.device = "cuda"; }));
  EXPECT_TRUE(refuses("--init", [](StoredRun& run) { run.init_directory = "init"; }));
  EXPECT_TRUE(refuses("--precision", [](StoredRun& run) { run.precision.compute = "bf16"; }));
  EXPECT_TRUE(refuses("host", [](StoredRun& run) { run.machine.host = "other"; }));
  EXPECT_TRUE(refuses("lstm is no longer", [](StoredRun& run) { run.requested = {"gru"}; }));
  EXPECT_TRUE(refuses("definition of lstm",
                      [](StoredRun& run) { run.models[0].training.definition = "{}"; }));
  EXPECT_EQ(files_below(out()), before);
}

TEST_F(Directory, OnlyTheCardThatFailedClearsItsFailure) {
  StoredRun failed = sample_run();
  failed.machine.gpu_uuid = "GPU-1";
  failed.models[0].error = "an illegal memory access";
  failed.stop.emplace().cause = "timeout";
  write(failed);
  const std::vector<EarlierFailure> failures = RunDirectory(out(), false).earlier_failures();
  ASSERT_EQ(failures.size(), 2U);
  EXPECT_EQ(failures[0].cause + ", " + failures[1].cause, "unfinished, hung");
  for (const std::string card : {"GPU-1", "GPU-2", ""}) {
    Manifest later = sample_run().read();
    later.machine.host = card == "GPU-1" ? "renamed" : failed.machine.host;
    later.machine.gpu_uuid = card;
    later.earlier_failures = failures;
    checks::clear_earlier_failures(later);
    EXPECT_EQ(later.earlier_failures.size(), card == "GPU-1" ? 0U : 2U);
  }
}

TEST_F(Directory, KeepsTheWrongResultsOfRecordsWithoutTheFlag) {
  StoredRun run = sample_run({"check", "burn_in", "overflow", "memory"});
  for (StoredItem& model : run.models) model.error = "failed";
  run.models[0].verification->checks[0].passed = false;
  run.models[1].error = "burn-in pass 2 differs from pass 1";
  run.models[2].training.losses.back() = kNotMeasured;
  write(run);
  const std::vector<Item> kept = resume(run);
  ASSERT_EQ(kept.size(), 3U);
  EXPECT_EQ(kept.back().name, "overflow");
}

TEST_F(Directory, MovesAModelsAuditWithIt) {
  {
    RunDirectory directory(out(), false);
    directory.write_manifest(sample_run().read());
    directory.write_audit("lstm", {{"addmm/reproduce.py", "pass"}});
  }
  write(sample_run());
  EXPECT_FALSE(fs::exists(out() / "lstm/audit"));
  EXPECT_EQ(testing::contents_of(out() / ".previous/1/lstm/audit/addmm/reproduce.py"), "pass");
}

TEST_F(Directory, ResumesWithMoreModelsOrARespeltDefinition) {
  write(sample_run({"lstm"}));
  StoredRun wanted = sample_run();
  wanted.models[0].training.definition = R"({ "width": 32, "depth": 6 })";
  EXPECT_EQ(resume(wanted).size(), 1U);
}

}  // namespace
}  // namespace lockstep::results
