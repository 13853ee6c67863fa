#include "results/run_directory.h"

#include <gtest/gtest.h>

#include "results/manifest.h"
#include "support/sample_run.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"

namespace lockstep::results {
namespace {

namespace fs = std::filesystem;
using testing::fails_with;
using testing::files_below;
using testing::sample_run;

class Directory : public ::testing::Test {
 protected:
  fs::path out() const { return scratch_ / "out"; }

  void write(const RunRecord& run) const {
    const Weights weights = testing::sample_weights();
    RunDirectory directory(out(), false);
    directory.write_manifest(run);
    for (const ModelRecord& model : run.models) {
      directory.write_model(model, &weights);
      directory.write_trace(model.name, "{}");
      directory.write_tensorboard(model);
    }
  }

  void put(const fs::path& name, const std::string& text) const {
    fs::create_directories((out() / name).parent_path());
    io::write_file_atomically(out() / name, text);
  }

  std::vector<ModelRecord> resume(const RunRecord& wanted) const {
    std::map<std::string, std::string> definitions;
    for (const ModelRecord& model : wanted.models) {
      definitions[model.name] = model.definition;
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
  RunRecord run = sample_run({"whole", "failed", "cut", "altered", "no_metrics"});
  run.models[1].error = "out of memory";
  run.models[3].weights_sha256 = "0";
  write(run);
  fs::resize_file(out() / "cut/weights.pt", 100);
  fs::remove(out() / "no_metrics/metrics.json");
  run.models = resume(run);
  ASSERT_EQ(run.models.size(), 1U);
  EXPECT_EQ(run.models[0].name, "whole");

  RunDirectory directory(out(), true);
  directory.write_manifest(run);
  directory.write_model(testing::sample_model("failed"), nullptr);
  EXPECT_EQ(directory.moved_to(), out() / ".previous/1");
  EXPECT_EQ(read_run(out() / ".previous/1").models[1].error, "out of memory");
  EXPECT_TRUE(fs::exists(out() / ".previous/1/failed/weights.pt"));
  EXPECT_FALSE(fs::exists(out() / "failed/weights.pt"));
  EXPECT_TRUE(fs::exists(out() / "whole/weights.pt"));
}

TEST_F(Directory, RefusesToResumeWithChangesAndTouchesNothing) {
  RunRecord earlier = sample_run();
  earlier.models[1].error = "failed";
  write(earlier);
  const auto before = files_below(out());
  const auto refuses = [&](std::string_view cause, void (*change)(RunRecord&)) {
    RunRecord wanted = sample_run();
    change(wanted);
    return fails_with(cause, [&] { resume(wanted); });
  };
  EXPECT_TRUE(refuses("--steps was 40 and is now 9", [](RunRecord& run) { run.steps = 9; }));
  EXPECT_TRUE(refuses("--seed", [](RunRecord& run) { run.seed = 9; }));
  EXPECT_TRUE(refuses("--device", [](RunRecord& run) { run.device = "cuda"; }));
  EXPECT_TRUE(refuses("--init", [](RunRecord& run) { run.init_directory = "init"; }));
  EXPECT_TRUE(refuses("--precision", [](RunRecord& run) { run.precision.compute = "bf16"; }));
  EXPECT_TRUE(refuses("host", [](RunRecord& run) { run.machine.host = "other"; }));
  EXPECT_TRUE(refuses("lstm is no longer", [](RunRecord& run) { run.requested = {"gru"}; }));
  EXPECT_TRUE(
      refuses("definition of lstm", [](RunRecord& run) { run.models[0].definition = "{}"; }));
  EXPECT_EQ(files_below(out()), before);
}

TEST_F(Directory, OnlyTheCardThatFailedClearsItsFailure) {
  RunRecord failed = sample_run();
  failed.machine.gpu_uuid = "GPU-1";
  failed.models[0].error = "out of memory";
  failed.stop.emplace().cause = "timeout";
  write(failed);
  const RunDirectory directory(out(), false);
  MachineRecord machine = failed.machine;
  machine.host = "renamed";
  EXPECT_TRUE(directory.earlier_failures(machine).empty());
  machine.host = failed.machine.host;
  for (const char* other_card : {"GPU-2", ""}) {
    machine.gpu_uuid = other_card;
    const std::vector<EarlierFailure> failures = directory.earlier_failures(machine);
    ASSERT_EQ(failures.size(), 2U);
    EXPECT_EQ(failures[0].cause + ", " + failures[1].cause, "unfinished, hung");
  }
}

TEST_F(Directory, KeepsTheWrongResultsOfRecordsWithoutTheFlag) {
  RunRecord run = sample_run({"check", "burn_in", "overflow", "memory"});
  for (ModelRecord& model : run.models) model.error = "failed";
  run.models[0].verification->passed = false;
  run.models[1].error = "burn-in pass 2 differs from pass 1";
  run.models[2].losses.back() = kNotMeasured;
  write(run);
  const std::vector<ModelRecord> kept = resume(run);
  ASSERT_EQ(kept.size(), 3U);
  EXPECT_EQ(kept.back().name, "overflow");
}

TEST_F(Directory, MovesAModelsAuditWithIt) {
  {
    RunDirectory directory(out(), false);
    directory.write_manifest(sample_run());
    directory.write_audit("lstm", {{"addmm/reproduce.py", "pass"}});
  }
  write(sample_run());
  EXPECT_FALSE(fs::exists(out() / "lstm/audit"));
  EXPECT_EQ(testing::contents_of(out() / ".previous/1/lstm/audit/addmm/reproduce.py"), "pass");
}

TEST_F(Directory, ResumesWithMoreModelsOrARespeltDefinition) {
  write(sample_run({"lstm"}));
  RunRecord wanted = sample_run();
  wanted.models[0].definition = R"({ "width": 32, "depth": 6 })";
  EXPECT_EQ(resume(wanted).size(), 1U);
}

}  // namespace
}  // namespace lockstep::results
