// Faults that repeat exactly, in the step that training replays. One machine cannot see these by
// running twice, nor by a pass against float64.

#include "checks/live/second_processor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checks/outcome.h"
#include "engine/path_choice.h"
#include "kernels/cpu/instruction_set.h"
#include "support/forwarding_runner.h"
#include "verify/checks.h"

namespace lockstep::checks {
namespace {

using ::testing::HasSubstr;

/// The CPU, with "graphs" that leave out the launch that `skipped` names in the step that it names.
class BadGraphs final : public Device {
 public:
  using Skipped = std::function<bool(int step, int launches_to_go)>;

  explicit BadGraphs(Skipped skipped) : Device(at::kCPU, {"cpu", 1}), skipped_(std::move(skipped)) {
    runner_ = recorder_ = std::make_shared<Recorder>(runner_);
  }

  bool has_graphs() const override { return true; }
  Work capture(const Work& work, bool /*uses_libtorch*/) override {
    recorder_->captured.emplace();
    work();
    return [this, launches = *std::exchange(recorder_->captured, std::nullopt)] {
      for (int i = 0; i < std::ssize(launches); ++i) {
        const int to_go = static_cast<int>(launches.size()) - 1 - i;
        if (!skipped_(recorder_->step, to_go)) recorder_->launch(*launches[i]);
      }
      ++recorder_->step;
    };
  }

 private:
  struct Recorder final : cases::ForwardingRunner {
    using ForwardingRunner::ForwardingRunner;
    void launch(const kernels::Launch& work) override {
      if (captured) return captured->push_back(&work);
      ForwardingRunner::launch(work);
    }
    void upload(void* to, const void* from, size_t bytes) override {
      if (bytes == sizeof(int64_t)) step = 0;  // a restart clears the engine's count of steps
      ForwardingRunner::upload(to, from, bytes);
    }
    std::optional<std::vector<const kernels::Launch*>> captured;
    int step = 0;
  };

  Skipped skipped_;
  std::shared_ptr<Recorder> recorder_;
};

BadGraphs::Skipped update_of_step(int wanted) {
  return [=](int step, int launches_to_go) { return step == wanted && launches_to_go == 0; };
}

ModelDefinition tiny_row() {
  return {"tiny", "gru", 8, 2, Lattice({3, 2})};
}

/// Trains, and then calls the witness within these limits.
Check witnessed(Device& device, int steps, const WitnessLimits& limits) {
  const TrainingSettings settings{.steps = steps, .kernels = Kernels::kFused};
  Model model = build_model(tiny_row(), settings.seed);
  const Values starting = model.values;
  const auto path = engine::choose_path(model, settings, device);
  engine::Stepper stepper(*path.engine, device, starting,
                          {settings.batch, settings.t_len, model.lattice}, settings);
  while (stepper.steps_done() < steps) stepper.advance(1);
  const std::vector<float> losses = path.engine->losses(steps);
  model.values = path.engine->weights();
  Manifest run;
  run.batch = settings.batch;
  run.t_len = settings.t_len;
  return hold_to_second_processor(
      {model, starting, settings, {losses.begin(), losses.end()}, stepper, 1000}, run, limits);
}

constexpr WitnessLimits kPatient{.seconds = 1e9, .step_seconds = 1e9};
constexpr WitnessLimits kHurried{.seconds = 0, .step_seconds = 1e9};
constexpr WitnessLimits kTooSlow{.seconds = 0, .step_seconds = 0};
constexpr WitnessLimits kTooSmall{.seconds = 1e9, .step_seconds = 1e9, .bytes_per_thread = 1};

TEST(SecondProcessor, AgreesWithAHealthyDeviceAndRecordsHowFarItWent) {
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  const auto extent = [&](const WitnessLimits& limits) {
    const Check check = witnessed(*device, 25, limits);
    EXPECT_EQ(check.failure.value_or(Failure{}).message, "");
    const auto& witness = std::get<WitnessRecord>(check.details);
    EXPECT_TRUE(witness.passed);
    return std::vector{witness.steps, witness.batch, witness.t_len};
  };
  EXPECT_THAT(extent(kPatient), ::testing::ElementsAre(25, 4, 6));
  EXPECT_THAT(extent(kHurried), ::testing::ElementsAre(2, 4, 6));
  EXPECT_THAT(extent(kTooSlow), ::testing::ElementsAre(2, 1, 1));
  EXPECT_THAT(extent(kTooSmall), ::testing::ElementsAre(25, 1, 1));
}

TEST(SecondProcessor, ForTheCpuHasOtherInstructionsAndThreads) {
  const bool has_another = kernels::cpu::usable_instruction_sets().size() > 1;
  for (const int threads : {1, 2, 5}) {
    const SecondProcessor second = second_processor(Device(at::kCPU, {"cpu", threads}));
    EXPECT_NE(second.runner->tiling().teams, threads);
    EXPECT_NE(second.name.find(kernels::cpu::chosen_instruction_set().name) != std::string::npos,
              has_another);
  }
}

TEST(SecondProcessor, NamesTheFirstStepThatDiffers) {
  const auto difference = [](int lost_update, const WitnessLimits& limits) {
    BadGraphs device(update_of_step(lost_update));
    return witnessed(device, 25, limits).failure.value_or(Failure{}).message;
  };
  EXPECT_THAT(difference(12, kPatient), HasSubstr("at step 13: the loss is"));
  EXPECT_THAT(difference(24, kPatient), HasSubstr("after step 24: the losses are equal but"));
  EXPECT_THAT(difference(1, kHurried), HasSubstr("after step 1: the losses are equal but"));
  EXPECT_THAT(difference(0, kTooSlow), HasSubstr("at step 1: the loss is"));
}

TEST(Witness, AGraphThatUpdatesNothingFailsWithAndWithoutAKnownAnswer) {
  BadGraphs device([](int /*step*/, int launches_to_go) { return launches_to_go == 0; });
  for (const auto& [steps, kind] :
       {std::pair(300, kKnownAnswers), std::pair(3, kSecondProcessor)}) {
    const Item record =
        train(small_zoo_row("cnn_2d_sparse"), {.steps = steps, .measure = false}, device).item;
    EXPECT_THAT(record.error(), HasSubstr("at step 1: the loss is"));
    EXPECT_TRUE(record.is_wrong());
    EXPECT_EQ(details_of<WitnessRecord>(record).kind, kind);
    EXPECT_EQ(details_of<WitnessRecord>(record).first_differing_step, 1);
    EXPECT_FALSE(details_of<Verification>(record).passed);
  }
}

TEST(Witness, ALossThatOverflowsOnBothProcessorsIsTheModelsFault) {
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  Weights weights = starting_weights(tiny_row(), 1);
  std::get<std::vector<float>>(weights.head.at(0).values).at(0) = 1e30F;
  const Item item = train(tiny_row(), {.steps = 5, .measure = false}, *device, &weights).item;
  EXPECT_THAT(item.error(), HasSubstr("(infinite) at step 0, as it is on a second processor"));
  EXPECT_EQ(item.failure.value_or(Failure{}).gravity(),
            std::pair(Verdict::kDiverged, Culprit::kModel));
}

}  // namespace
}  // namespace lockstep::checks
