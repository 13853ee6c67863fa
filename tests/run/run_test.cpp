#include "lockstep/run.h"

#include <ATen/Context.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "core/text.h"
#include "lockstep/mixer.h"
#include "ops/fused/pass.h"
#include "results/manifest_file.h"
#include "results/run_directory.h"
#include "run/burn_in.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"
#include "verify/faulty_operator.h"

namespace lockstep::run {
namespace {

using results::read_manifest;
using testing::contains;
using testing::fails_with;

enum class Health { kSound, kMiscomputes, kThrows };
Health fickle_health = Health::kSound;
int fickle_tile_shift = -1;  // when its fused step was last recorded

Mixer make_fickle(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const Affine map = scope.linear("map", sizes.width, sizes.width);
  return [=](Value x) {
    if (fickle_health == Health::kThrows) throw std::runtime_error("out of order");
    if (FusedPass* pass = x.pass->fused())
      fickle_tile_shift = pass->recorder().runner().tile_shift();
    return activate(fickle_health == Health::kSound ? Activation::kTanh : Activation::kGelu,
                    linear(x, map));
  };
}

/// Runs three small models, of which the second is as healthy as a test says.
class RunZoo : public ::testing::Test, public RunObserver {
 protected:
  static void SetUpTestSuite() { register_mixer("fickle", "FickleMixer", make_fickle); }

  RunZoo() {
    fickle_health = Health::kSound;
    const Lattice line({3});
    settings.out = scratch / "run";
    settings.models = {
        {"a", "cnn", 8, 1, line}, {"b", "fickle", 8, 1, line}, {"c", "gru", 8, 1, line}};
    settings.device.name = "cpu";
    settings.training.steps = 5;
    settings.training.measure = false;
  }

  bool on_progress(const std::string& model, int64_t pass, int steps_done) override {
    return !at_step || at_step(model, pass, steps_done);
  }

  /// A burn-in that the second model fails. The fault has gone on return.
  Manifest convict_b() {
    settings.repeat = 2;
    at_step = [](const std::string&, int64_t pass, int) {
      if (pass == 2) fickle_health = Health::kMiscomputes;
      return true;
    };
    run_zoo(settings, *this);
    fickle_health = Health::kSound;
    return read_manifest(settings.out);
  }

  testing::ScratchDirectory scratch;
  RunSettings settings;
  std::function<bool(const std::string& model, int64_t pass, int steps_done)> at_step;
};

TEST_F(RunZoo, TheManifestIsThereFirstAndAfterEachModel) {
  std::vector<size_t> on_disk;
  at_step = [&](const std::string& model, int64_t, int) {
    const Manifest run = read_manifest(settings.out);
    EXPECT_EQ(run.complete, false);
    if (on_disk.size() == static_cast<size_t>(model[0] - 'a')) on_disk.push_back(run.items.size());
    return true;
  };
  EXPECT_TRUE(run_zoo(settings, *this).passed());
  EXPECT_EQ(on_disk, (std::vector<size_t>{0, 1, 2}));
  EXPECT_EQ(read_manifest(settings.out).complete, true);
}

TEST_F(RunZoo, GoesOnAfterAModelThrowsAndResumesWithItAlone) {
  fickle_health = Health::kThrows;
  EXPECT_FALSE(run_zoo(settings).passed());
  const Manifest first = read_manifest(settings.out);
  ASSERT_EQ(first.items.size(), 3);
  EXPECT_TRUE(contains(first.items[1].error(), "out of order"));
  EXPECT_EQ(first.items[2].error(), "");

  fickle_health = Health::kSound;
  settings.resume = true;
  at_step = [](const std::string& model, int64_t, int) { return model == "b"; };
  const RunOutcome resumed = run_zoo(settings, *this);
  ASSERT_TRUE(resumed.passed());
  EXPECT_EQ(resumed.record.models[1].name, "b");
  EXPECT_TRUE(contains(join(read_manifest(settings.out).warnings),
                       "b had failed before --resume: out of order"));
  EXPECT_TRUE(
      contains(read_manifest(settings.out / ".previous/1").items[1].error(), "out of order"));
}

TEST_F(RunZoo, AnInterruptedRunDoesNotPass) {
  at_step = [](const std::string& model, int64_t, int step) { return model != "c" || step == 0; };
  EXPECT_FALSE(run_zoo(settings, *this).passed());
  const Manifest run = read_manifest(settings.out);
  EXPECT_EQ(run.complete, false);
  EXPECT_EQ(run.items.size(), 2);
}

TEST_F(RunZoo, BadSettingsWriteNothing) {
  const auto refuses = [&](const char* message, auto change) {
    RunSettings bad = settings;
    change(bad);
    EXPECT_TRUE(fails_with(message, [&] { run_zoo(bad); }));
    EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  };
  refuses("no model", [](RunSettings& bad) { bad.models.clear(); });
  refuses("used twice", [](RunSettings& bad) { bad.models[2].name = "A"; });
  refuses("folder", [](RunSettings& bad) { bad.models[2].name = "../c"; });
  refuses("'c': width", [](RunSettings& bad) { bad.models[2].width = 0; });
  refuses("steps", [](RunSettings& bad) { bad.training.steps = 0; });
  refuses("--duration", [](RunSettings& bad) { bad.duration_seconds = std::nan(""); });
}

TEST_F(RunZoo, ABurnInStopsAtTheFirstPassThatDiffers) {
  settings.repeat = 10;
  at_step = [](const std::string&, int64_t pass, int) {
    if (pass == 3) fickle_health = Health::kMiscomputes;
    return true;
  };
  EXPECT_FALSE(run_zoo(settings, *this).passed());
  const Manifest run = read_manifest(settings.out);
  EXPECT_EQ(run.burn_in.value().passes, 3);
  EXPECT_EQ(run.items[0].error(), "");
  EXPECT_TRUE(contains(run.items[1].error(), "pass 3 differs from pass 1 at step 0"));
  EXPECT_TRUE(contains(testing::contents_of(settings.out / "b/metrics.json"), "pass 3 differs"));
}

TEST_F(RunZoo, EachPassOfABurnInDealsTheTilesOutAnew) {
  settings.repeat = 4;
  std::map<int64_t, int> shifts;
  at_step = [&](const std::string& model, int64_t pass, int steps_done) {
    if (model == "b" && steps_done > 0) shifts.emplace(pass, fickle_tile_shift);
    return true;
  };
  EXPECT_TRUE(run_zoo(settings, *this).passed());
  EXPECT_EQ(shifts, (std::map<int64_t, int>{{1, 0}, {2, 1}, {3, 2}, {4, 3}}));
}

TEST_F(RunZoo, ABurnInCatchesARareFaultInLibTorchsProducts) {
  settings.repeat = 20;
  settings.training.steps = 30;
  settings.training.verify = false;
  const auto fault = checks::inject("mm", [](auto& stack, const auto& healthy, int call) {
    healthy(stack);
    if (call % 2000 == 1999) stack[0].toTensor().slice(0, 0, 4).slice(1, 0, 4).mul_(1.5);
  });
  at_step = [](const std::string&, int64_t, int) {
    EXPECT_TRUE(at::globalContext().deterministicAlgorithms());
    return true;
  };
  EXPECT_FALSE(run_zoo(settings, *this).passed());
  const Manifest run = read_manifest(settings.out);
  const auto failed = std::ranges::find_if(run.items, &Item::is_wrong);
  ASSERT_NE(failed, run.items.end());
  EXPECT_EQ(failed->trained().path, "fused");
  EXPECT_TRUE(contains(failed->error(), "on LibTorch's operators"));
  EXPECT_FALSE(at::globalContext().deterministicAlgorithms());
}

TEST_F(RunZoo, ResumingNeverClearsAWrongResult) {
  convict_b();
  settings.resume = true;
  at_step = [](const std::string&, int64_t, int) { return false; };
  EXPECT_FALSE(run_zoo(settings, *this).passed());
  EXPECT_FALSE(run_zoo(settings).passed());
  EXPECT_TRUE(contains(read_manifest(settings.out).items.at(1).error(), "pass 2 differs"));
  settings.models.erase(settings.models.begin() + 1);
  EXPECT_TRUE(fails_with("b is no longer requested", [&] { run_zoo(settings); }));
}

TEST_F(RunZoo, AWrongResultIsListedEvenIfItsFilesCannotBeWritten) {
  const auto fault = checks::inject("gelu_backward", [](auto& stack, const auto& healthy, int) {
    healthy(stack);
    stack[0].toTensor().mul_(2);
  });
  at_step = [&](const std::string&, int64_t, int) {
    io::write_file_atomically(settings.out / "a", "in the way of the folder");
    return true;
  };
  EXPECT_TRUE(fails_with("cannot write", [&] { run_zoo(settings, *this); }));
  EXPECT_TRUE(read_manifest(settings.out).items.at(0).is_wrong());
}

TEST_F(RunZoo, AWrongResultOutlivesAKillDuringTheChecksThatFollow) {
  {
    const auto fault = checks::inject("gelu_backward", [](auto& stack, const auto& healthy, int) {
      healthy(stack);
      stack[0].toTensor().mul_(2);
    });
    // A copy of the directory is what a kill would leave.
    at_step = [&](const std::string& model, int64_t, int) {
      if (model != "a") return false;
      std::filesystem::remove_all(scratch / "killed");
      std::filesystem::copy(settings.out, scratch / "killed",
                            std::filesystem::copy_options::recursive);
      return true;
    };
    run_zoo(settings, *this);
  }
  settings.out = scratch / "killed";
  EXPECT_FALSE(read_manifest(settings.out).items.at(0).details<Verification>());
  settings.resume = true;
  EXPECT_FALSE(run_zoo(settings).passed());
  const Manifest resumed = read_manifest(settings.out);
  ASSERT_EQ(resumed.items.size(), 3);
  EXPECT_TRUE(resumed.items[0].is_wrong());
  EXPECT_TRUE(contains(resumed.items[0].error(), "gelu_backward is wrong"));
}

TEST_F(RunZoo, AnotherHostsFailureStaysInViewThroughKillsAndReruns) {
  Manifest failed = convict_b();
  failed.machine.host = "node-7";
  io::write_file_atomically(settings.out / "manifest.json", results::manifest_text(failed));
  // All that a run has done when it is killed just before its first manifest.
  EXPECT_TRUE(results::RunDirectory(settings.out, /*resume=*/false).moved_to());
  settings.repeat = 1;
  settings.keep = 0;
  for (const bool resume : {false, true, false}) {
    settings.resume = resume;
    EXPECT_TRUE(run_zoo(settings).passed());
    const std::vector<EarlierFailure> failures = read_manifest(settings.out).earlier_failures;
    ASSERT_EQ(failures.size(), 1);
    EXPECT_EQ(join({failures[0].host, failures[0].model, failures[0].cause, failures[0].run_id}),
              "node-7, b, wrong result, " + failed.run_id);
    EXPECT_EQ(read_manifest(settings.out / ".previous/1").run_id, failed.run_id)
        << "the only record";
  }
}

TEST_F(RunZoo, AHostClearsItsOwnFailureByStartingAgain) {
  const Manifest failed = convict_b();
  const RunOutcome again = run_zoo(settings);
  EXPECT_TRUE(again.passed());
  EXPECT_TRUE(read_manifest(settings.out).earlier_failures.empty());
  EXPECT_NE(read_manifest(settings.out).run_id, failed.run_id);
}

TEST_F(RunZoo, AnInterruptedBurnInIsUnfinishedAndResumesFromItsRecords) {
  settings.repeat = 4;
  at_step = [](const std::string&, int64_t pass, int) { return pass < 3; };
  const RunOutcome interrupted = run_zoo(settings, *this);
  EXPECT_FALSE(interrupted.passed());
  EXPECT_EQ(read_manifest(settings.out).burn_in.value().passes, 2);
  settings.resume = true;
  std::set<int64_t> passes;
  at_step = [&](const std::string&, int64_t pass, int) {
    passes.insert(pass);
    return true;
  };
  EXPECT_TRUE(run_zoo(settings, *this).passed());
  EXPECT_EQ(passes,
            (std::set<int64_t>{1, 3, 4}));  // pass 1 on LibTorch's operators, for their bits
}

TEST(BurnIn, OneBitAnywhereIsADifference) {
  Training first;
  first.path = "fused";
  first.losses = {3, 2, 1};
  first.weights_sha256 = "aa";
  first.probe_sum = first.probe_absmax = 1.0 / 7;
  const auto difference = [&](auto change) {
    Training again = first;
    change(again);
    return pass_difference({.name = "m", .training = first}, {.name = "m", .training = again}, 7);
  };
  const auto one_bit = [](Training& again) { again.losses[1] = std::nextafter(2.0F, 3.0F); };
  EXPECT_EQ(difference([](Training&) {}), "");
  EXPECT_EQ(difference(one_bit),
            "burn-in pass 7 differs from pass 1 at step 1: the loss is 2.00000024, not 2");
  EXPECT_TRUE(contains(difference([](Training& m) { m.losses[2] = kNotMeasured; }), "step 2"));
  EXPECT_TRUE(contains(difference([](Training& m) { m.losses.pop_back(); }), "step 2"));
  const Item failed = {.name = "m", .failure = Failure{.message = "no memory"}, .training = first};
  EXPECT_TRUE(contains(pass_difference({.name = "m", .training = first}, failed, 7), "no memory"));
  EXPECT_TRUE(contains(difference([](Training& m) { m.weights_sha256 = "ab"; }), "weights"));
  EXPECT_TRUE(contains(difference([](Training& m) { m.probe_sum += 1e-15; }), "probe"));
  first.path = "reference";
  EXPECT_TRUE(contains(difference(one_bit), "on LibTorch's operators"));
}

}  // namespace
}  // namespace lockstep::run
