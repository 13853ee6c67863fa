#include "results/known_answers.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/text_assertions.h"
#include "train/short_run.h"

namespace lockstep::results {
namespace {

using testing::contains;

RunRecord default_run(int steps = TrainingSettings().steps) {
  const TrainingSettings settings;
  RunRecord run;
  run.numerics_version = kNumericsVersion;
  run.seed = settings.seed;
  run.steps = steps;
  run.batch = settings.batch;
  run.t_len = settings.t_len;
  return run;
}

ModelRecord trained(const ModelDefinition& row, Device& device, const Weights* start = nullptr) {
  return train(row, short_run(TrainingSettings().steps, Kernels::kAuto), device, start).record;
}

class KnownAnswers : public ::testing::Test {
 protected:
  void SetUp() override {
    if (device_->runner() == nullptr) GTEST_SKIP() << device_->no_runner_reason();
  }

  std::shared_ptr<Device> device_ = cases::open_test_device();
  ModelDefinition quickest_ = small_zoo_row("s4d_portable_2d");
};

TEST_F(KnownAnswers, TheSmallZooGivesThem) {
  device_ = open_device({device_->id().str()});  // with every core
  for (const ModelDefinition& row : preset_zoo("small")) {
    const ModelRecord record = trained(row, *device_);
    const WitnessRecord witness = record.witness.value_or(WitnessRecord{});
    EXPECT_EQ(record.error, "") << row.name;
    EXPECT_EQ(witness.kind, kKnownAnswers) << row.name;
    EXPECT_TRUE(witness.passed) << row.name;
  }
}

TEST(KnownAnswersExist, ForEveryRowOfEveryPreset) {
  for (const auto& [size, steps] :
       {std::pair("small", 300), std::pair("medium", 300), std::pair("large", 2)}) {
    for (const ModelDefinition& row : preset_zoo(size)) {
      ModelRecord model;
      model.name = row.name;
      model.definition = definition_json(row);
      model.path = "fused";
      model.weights_from = "seed";
      EXPECT_TRUE(has_known_answer(default_run(steps), model)) << size << ' ' << row.name;
    }
  }
}

TEST_F(KnownAnswers, AnyWrongPartOfARecordIsNamed) {
  const ModelRecord healthy = trained(quickest_, *device_);
  const auto expect = [&](int64_t step, const char* words, void (*spoil)(ModelRecord&)) {
    ModelRecord record = healthy;
    spoil(record);
    const AnswerCheck check = hold_to_known_answer(default_run(), record).value_or(AnswerCheck{});
    EXPECT_FALSE(check.record.passed) << words;
    EXPECT_EQ(check.record.first_differing_step, step) << words;
    EXPECT_TRUE(contains(check.difference, words));
  };
  expect(17, "at step 17: the loss is", [](ModelRecord& record) {
    record.losses[17] = std::nextafter(static_cast<float>(record.losses[17]), 0.0F);
    record.losses[40] = 1;
  });
  expect(299, "the loss is nan", [](ModelRecord& record) { record.losses[299] = kNotMeasured; });
  expect(20, "20 losses, not 300", [](ModelRecord& record) { record.losses.resize(20); });
  expect(300, "301 losses, not 300", [](ModelRecord& record) { record.losses.push_back(1); });
  expect(0, "starting weights", [](ModelRecord& record) { record.init_sha256[0] ^= 1; });
  expect(299, "batches", [](ModelRecord& record) { record.data_sha256.clear(); });
  expect(299, "weights are not", [](ModelRecord& record) { record.weights_sha256[9] ^= 1; });
  expect(299, "probe is not", [](ModelRecord& record) { record.probe_sum *= 1 + 1e-9; });
  expect(299, "probe is not", [](ModelRecord& record) { record.probe_absmax = kNotMeasured; });

  ModelRecord unfinished = healthy;
  unfinished.error = "out of host memory";
  unfinished.losses.resize(20);
  EXPECT_FALSE(hold_to_known_answer(default_run(), unfinished)) << "that is no wrong result";
}

TEST_F(KnownAnswers, OnlyTheSameWorkIsHeldToThem) {
  const Weights seeds = starting_weights(quickest_, TrainingSettings().seed);
  const ModelRecord loaded = trained(quickest_, *device_, &seeds);
  EXPECT_TRUE(loaded.witness.value_or(WitnessRecord{}).passed);
  for (const auto change : std::initializer_list<void (*)(RunRecord&, ModelRecord&)>{
           [](RunRecord&run, ModelRecord&) { run.numerics_version = kNumericsVersion + 1; },
           [](RunRecord&run, ModelRecord&) { ++run.seed; },
           [](RunRecord&run, ModelRecord&) { ++run.steps; },
           [](RunRecord&run, ModelRecord&) { ++run.batch; },
           [](RunRecord&run, ModelRecord&) { ++run.t_len; },
           [](RunRecord&, ModelRecord&model) { model.path = "reference"; },
           [](RunRecord&, ModelRecord&model) { model.definition.clear(); },
           [](RunRecord&, ModelRecord&model) { model.init_sha256[0] ^= 1; }}) {
    RunRecord run = default_run();
    ModelRecord model = loaded;
    change(run, model);
    EXPECT_FALSE(has_known_answer(run, model));
  }
  quickest_.lr = 1e-3;
  EXPECT_FALSE(trained(quickest_, *device_).witness);
}

}  // namespace
}  // namespace lockstep::results
