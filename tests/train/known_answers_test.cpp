#include "checks/known_answers.h"

#include <gtest/gtest.h>

#include <cmath>

#include "checks/outcome.h"
#include "engine/path_choice.h"
#include "support/text_assertions.h"
#include "train/checks.h"
#include "train/short_run.h"

namespace lockstep::checks {
namespace {

using testing::contains;

static_assert(kNumericsVersion != kBf16NumericsVersion,
              "it tells the two precisions' answers apart");

Manifest default_run(int steps = TrainingSettings().steps, Precision precision = Precision::kFp32) {
  return training::known_answer_request({.steps = steps, .precision = precision});
}

Item trained(const ModelDefinition& row, Device& device, const Weights* start = nullptr,
             Precision precision = Precision::kFp32) {
  TrainingSettings settings = short_run(TrainingSettings().steps, Kernels::kAuto);
  settings.precision = precision;
  return train(row, settings, device, start).item;
}

class KnownAnswers : public ::testing::Test {
 protected:
  void SetUp() override {
    if (device_->runner() == nullptr) GTEST_SKIP() << device_->no_runner_reason();
  }

  void expect_the_small_zoo_to_give_them(Precision precision) {
    device_ = open_device({device_->id().str()});  // with every core
    for (const ModelDefinition& row : preset_zoo("small")) {
      const Item record = trained(row, *device_, nullptr, precision);
      const WitnessRecord witness = details_of<WitnessRecord>(record);
      EXPECT_EQ(record.error(), "") << row.name;
      EXPECT_EQ(witness.kind, kKnownAnswers) << row.name;
      EXPECT_TRUE(witness.passed) << row.name;
    }
  }

  std::shared_ptr<Device> device_ = cases::open_test_device();
  ModelDefinition quickest_ = small_zoo_row("s4d_portable_2d");
};

TEST_F(KnownAnswers, TheSmallZooGivesThem) {
  expect_the_small_zoo_to_give_them(Precision::kFp32);
}

TEST_F(KnownAnswers, TheSmallZooGivesThemInBf16) {
  const std::string lack = engine::lack_of_kernels(Precision::kBf16, *device_);
  if (!lack.empty()) GTEST_SKIP() << lack;
  expect_the_small_zoo_to_give_them(Precision::kBf16);
}

TEST(KnownAnswersExist, ForEveryRowOfEveryPreset) {
  using enum Precision;
  for (const auto& [size, steps, precision] :
       {std::tuple("small", 300, kFp32), std::tuple("medium", 300, kFp32),
        std::tuple("large", 2, kFp32), std::tuple("small", 300, kBf16),
        std::tuple("medium", 300, kBf16), std::tuple("large", 2, kBf16)}) {
    for (const ModelDefinition& row : preset_zoo(size)) {
      Training model;
      model.definition = definition_json(row);
      model.path = "fused";
      model.weights_from = "seed";
      EXPECT_TRUE(
          known_answer({default_run(steps, precision), {.name = row.name, .training = model}}))
          << size << ' ' << row.name;
    }
  }
}

TEST_F(KnownAnswers, AnyWrongPartOfARecordIsNamed) {
  const Item healthy = trained(quickest_, *device_);
  const auto expect = [&](int64_t step, const char* words, void (*spoil)(Training&)) {
    Training spoilt = healthy.trained();
    spoil(spoilt);
    const Check check =
        hold_to_known_answer({default_run(), {.name = healthy.name, .training = spoilt}})
            .value_or(Check{});
    const Failure failure = check.failure.value_or(Failure{});
    EXPECT_EQ(failure.step, step) << words;
    EXPECT_TRUE(contains(failure.message, words));
  };
  expect(17, "at step 17: the loss is", [](Training& record) {
    record.losses[17] = std::nextafter(static_cast<float>(record.losses[17]), 0.0F);
    record.losses[40] = 1;
  });
  expect(299, "the loss is nan", [](Training& record) { record.losses[299] = kNotMeasured; });
  expect(20, "20 losses, not 300", [](Training& record) { record.losses.resize(20); });
  expect(300, "301 losses, not 300", [](Training& record) { record.losses.push_back(1); });
  expect(0, "starting weights", [](Training& record) { record.init_sha256[0] ^= 1; });
  expect(299, "batches", [](Training& record) { record.data_sha256.clear(); });
  expect(299, "weights are not", [](Training& record) { record.weights_sha256[9] ^= 1; });
  expect(299, "probe is not", [](Training& record) { record.probe_sum *= 1 + 1e-9; });
  expect(299, "probe is not", [](Training& record) { record.probe_absmax = kNotMeasured; });

  Training cut_short = healthy.trained();
  cut_short.losses.resize(20);
  const Item unfinished = {.name = healthy.name,
                           .failure = failure_to_run("out of host memory", Culprit::kUnknown),
                           .training = cut_short};
  EXPECT_FALSE(hold_to_known_answer({default_run(), unfinished})) << "that is no wrong result";
}

TEST_F(KnownAnswers, OnlyTheSameWorkIsHeldToThem) {
  const Weights seeds = starting_weights(quickest_, TrainingSettings().seed);
  const Item loaded = trained(quickest_, *device_, &seeds);
  EXPECT_TRUE(details_of<WitnessRecord>(loaded).passed);
  for (const auto change : std::initializer_list<void (*)(Manifest&, Training&)>{
           [](Manifest&run, Training&) {
             run.numerics_version = kNumericsVersion + kBf16NumericsVersion;
           },
           [](Manifest&run, Training&) { ++run.seed; },
           [](Manifest&run, Training&) { ++run.steps; },
           [](Manifest&run, Training&) { ++run.batch; },
           [](Manifest&run, Training&) { ++run.t_len; },
           [](Manifest&, Training&model) { model.path = "reference"; },
           [](Manifest&, Training&model) { model.definition.clear(); },
           [](Manifest&, Training&model) { model.init_sha256[0] ^= 1; }}) {
    Manifest run = default_run();
    Training model = loaded.trained();
    change(run, model);
    EXPECT_FALSE(known_answer({run, {.name = loaded.name, .training = model}}));
  }
  quickest_.lr = 1e-3;
  EXPECT_FALSE(trained(quickest_, *device_).details<WitnessRecord>());
}

}  // namespace
}  // namespace lockstep::checks
