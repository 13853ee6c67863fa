// Ranks are threads here. tests/e2e/test_data_parallel.py has real ones.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <thread>

#include "kernels/cpu/runner.h"
#include "kernels/program.h"
#include "support/forwarding_runner.h"
#include "train/fingerprint.h"
#include "train/thread_group.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

void flip_last_bit(float& number) {
  number = std::bit_cast<float>(std::bit_cast<uint32_t>(number) ^ 1U);
}

/// Picks a number that a launch's last stage has written, or returns null.
using Target = std::function<float*(const kernels::StageSlot&)>;

template <class Stage>
Target written_by(float* (*pick)(const Stage&)) {
  return [pick](const kernels::StageSlot& slot) {
    return slot.kind == kernels::AllStages::index_of<Stage>() ? pick(slot.as<Stage>()) : nullptr;
  };
}

Target in_gradient() {
  return written_by<kernels::SumChunks>([](const auto& stage) { return stage.out; });
}

Target in_mean() {
  return written_by<kernels::ChainRule>(
      [](const auto& stage) { return stage.in_slope.stride == 0 ? stage.d_in.data : nullptr; });
}

Target in_weights() {
  return written_by<kernels::AdamW>([](const auto& stage) { return stage.weights; });
}

struct Plant {
  int rank = -1;
  int step = 0;
  bool lasts = false;  // to the end of the step; otherwise it strikes once
  Target target = {};
  void (*spoil)(float&) = flip_last_bit;
  std::string collective = {};  // in place of `target`: what this rank receives from rank 0
};

class FaultyRunner final : public cases::ForwardingRunner {
 public:
  explicit FaultyRunner(std::function<void(const kernels::StageSlot&)> after)
      : ForwardingRunner(kernels::cpu::make_runner(1)), after_(std::move(after)) {}

  void launch(const kernels::Launch& work) override {
    ForwardingRunner::launch(work);
    after_(work.stages[work.tiles[0].first_stage + work.tiles[0].stages - 1]);
  }

 private:
  std::function<void(const kernels::StageSlot&)> after_;
};

class DataParallel : public ::testing::Test {
 protected:
  DataParallel() { settings_.check_every = 3; }

  Item train_rank(int rank, cases::ThreadGroup::Table& table, const Plant& plant) {
    bool armed = rank == plant.rank && plant.step == 0;
    const auto strike = [&](float* number) {
      if (!armed || number == nullptr) return;
      plant.spoil(*number);
      armed = plant.lasts;
    };
    DeviceWith device(std::make_shared<FaultyRunner>([&](const kernels::StageSlot& stage) {
      if (plant.target) strike(plant.target(stage));
    }));
    cases::ThreadGroup group(rank, table, device,
                             [&](const std::string& collective, int sender, const at::Tensor& got) {
                               if (collective == plant.collective && sender == 0) {
                                 strike(got.data_ptr<float>());
                               }
                             });
    TrainingSettings settings = settings_;
    settings.group = &group;
    if (rank == odd_rank_) make_odd_(settings);
    return train(row_, settings, device, start_ ? &*start_ : nullptr,
                 [&](int steps_done) {
                   armed = rank == plant.rank && steps_done == plant.step;
                   return true;
                 })
        .item;
  }

  std::vector<Item> train_ranks(int ranks, int shards, const Plant& plant = {}) {
    settings_.shards = shards;
    cases::ThreadGroup::Table table(ranks);
    std::vector<Item> records(ranks);
    std::vector<std::thread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] { records[rank] = train_rank(rank, table, plant); });
    }
    for (std::thread& thread : threads) thread.join();
    return records;
  }

  /// Every rank records the fault, and only those that it names have a wrong result.
  static void expect_fault(const std::vector<Item>& records, const RankFault& want,
                           const std::string& words) {
    for (int64_t rank = 0; rank < std::ssize(records); ++rank) {
      const RankFault got = records[rank].trained().rank_fault.value_or(RankFault{});
      EXPECT_EQ(std::tie(got.kind, got.step, got.ranks),
                std::tie(want.kind, want.step, want.ranks));
      EXPECT_THAT(records[rank].error(), HasSubstr(words));
      EXPECT_EQ(records[rank].is_wrong(),
                want.kind != "setup" && std::ranges::count(want.ranks, rank) > 0);
      if (std::ranges::count(want.ranks, rank) == 0) {
        EXPECT_EQ(records[rank].failure.value_or(Failure{}).culprit, Culprit::kAnotherRank);
      }
    }
  }

  Item train_alone() {
    DeviceWith device(kernels::cpu::make_runner(1));
    return train(row_, settings_, device).item;
  }

  ModelDefinition row_ = preset_zoo("small").at(12);
  TrainingSettings settings_ = short_run(8, Kernels::kFused, 1, 2);
  std::optional<Weights> start_;
  int odd_rank_ = -1;
  std::function<void(TrainingSettings&)> make_odd_;
};

TEST_F(DataParallel, AnyNumberOfRanksGivesTheBitsOfOneProcess) {
  for (const int shards : {2, 3, 7, 13}) {
    for (int ranks = 2; ranks <= std::min(shards, 7); ++ranks) {
      const std::vector<Item> records = train_ranks(ranks, shards);
      const Item alone = train_alone();
      for (const Item& record : records) {
        ASSERT_EQ(record.error(), "");
        EXPECT_EQ(record.trained().losses, alone.trained().losses) << shards << " on " << ranks;
        EXPECT_EQ(record.trained().weights_sha256, alone.trained().weights_sha256)
            << shards << " on " << ranks;
        EXPECT_EQ(record.trained().exchange.value_or(ExchangeRecord{}).cross_checks,
                  4);  // 0, 3, 6 and 7
      }
    }
  }
}

TEST_F(DataParallel, TheReferencePathFollowsOneProcess) {
  settings_.kernels = Kernels::kReference;
  const std::vector<Item> records = train_ranks(2, 7);
  const Item alone = train_alone();
  ASSERT_EQ(records[1].trained().losses.size(), 8U) << records[1].error();
  for (size_t step = 0; step < alone.trained().losses.size(); ++step) {
    EXPECT_NEAR(records[1].trained().losses[step], alone.trained().losses[step],
                1e-5 * alone.trained().losses[step]);
  }
}

TEST_F(DataParallel, OneWrongBitInAGradientNamesItsRank) {
  for (const int ranks : {2, 3, 4}) {
    for (int rank = 0; rank < ranks; ++rank) {
      expect_fault(train_ranks(ranks, ranks, {rank, 3, false, in_gradient()}),
                   {"gradient", 3, {rank}},
                   ranks == 2 ? "the hosts settled it" : "a third rank settled it");
    }
  }
}

TEST_F(DataParallel, ByDefaultNoStepIsSkipped) {
  settings_.check_every = TrainingSettings().check_every;
  for (int step = 0; step < settings_.steps; ++step) {
    const bool lasts = step == 0;  // or the warm-up would use it up
    expect_fault(train_ranks(3, 3, {1, step, lasts, in_gradient()}), {"gradient", step, {1}},
                 "rank 1 on host1 computed a wrong gradient");
  }
}

TEST_F(DataParallel, AStepIsTimedApartFromItsChecks) {
  settings_.measure = true;
  for (const Item& record : train_ranks(2, 2)) {
    const ExchangeRecord times = record.trained().exchange.value_or(ExchangeRecord{});
    const std::vector<double> samples = record.trained().speed.value_or(Speed{}).samples;
    const double work = times.compute_seconds + times.waiting_seconds + times.exchange_seconds;
    EXPECT_GT(times.checking_seconds, 1e-6);
    EXPECT_NEAR(record.seconds, work, 1e-9);
    EXPECT_NEAR(std::reduce(samples.begin(), samples.end()), work, 1e-9);
  }
}

TEST_F(DataParallel, ARankThatIsAlsoWrongAsAJudgeIsStillTheOneNamed) {
  for (const int ranks : {2, 3}) {
    expect_fault(train_ranks(ranks, ranks, {1, 6, true, in_gradient()}), {"gradient", 6, {1}},
                 "rank 1 on host1 computed a wrong gradient at step 6");
  }
}

TEST_F(DataParallel, OneWrongBitInTheSumNamesItsRank) {
  for (const int ranks : {2, 3}) {
    expect_fault(train_ranks(ranks, ranks, {1, 7, false, in_mean()}), {"sum", 7, {1}},
                 "wrong sum of gradients at step 7");
  }
}

TEST_F(DataParallel, AWrongUpdateIsFoundAtAnyStep) {
  for (const int step : {4, 7}) {
    expect_fault(train_ranks(3, 3, {2, step, false, in_weights()}), {"update", step, {2}},
                 "rank 2 on host2 computed a wrong update");
  }
  expect_fault(train_ranks(2, 2, {1, 4, false, in_weights()}), {"update", 4, {0, 1}},
               "rank 0 on host0 or rank 1 on host1");
}

TEST_F(DataParallel, ASpoiltMessageIsFoundAtAnyStepAndToldFromArithmetic) {
  for (const char* collective : {"all-to-all", "all-gather"}) {
    for (const int step : {3, 4, 7}) {
      expect_fault(train_ranks(3, 3, {.rank = 2, .step = step, .collective = collective}),
                   {"transit", step, {0, 2}},
                   "from rank 0 on host0 to rank 2 on host2 was spoilt in transit");
    }
  }
}

TEST_F(DataParallel, TheBackendsAllReduceIsHeldToExactSums) {
  settings_.kernels = Kernels::kReference;
  expect_fault(
      train_ranks(3, 3, {.rank = 1, .spoil = [](float& x) { x += 1; }, .collective = "all-reduce"}),
      {"all-reduce", std::nullopt, {1}}, "wrong sum of whole numbers");
}

TEST_F(DataParallel, ANumberThatIsNotFiniteIsCheckedAtAnyStep) {
  const auto overflow = [](float& x) { x = HUGE_VALF; };
  expect_fault(train_ranks(3, 3, {2, 4, false, in_gradient(), overflow}), {"gradient", 4, {2}},
               "rank 2 on host2 computed a wrong gradient at step 4");
}

TEST_F(DataParallel, AModelThatDivergesEndsAllRanksAtOneStepAndBlamesNone) {
  start_ = starting_weights(row_, 1);
  for (float& weight : std::get<std::vector<float>>(start_->head.at(0).values)) weight = 1e30F;
  const std::vector<Item> records = train_ranks(3, 3);
  for (const Item& record : records) {
    EXPECT_THAT(record.error(), ::testing::MatchesRegex("the loss is .* at step 0"));
    EXPECT_FALSE(record.trained().rank_fault);
  }
}

TEST_F(DataParallel, ARankThatCannotStartAlikeFailsTheModelOnAll) {
  odd_rank_ = 1;
  make_odd_ = [](TrainingSettings& settings) { settings.batch = 1 << 24; };
  expect_fault(train_ranks(3, 3), {"setup", std::nullopt, {1}}, "could not start: --batch");
  make_odd_ = [](TrainingSettings& settings) { ++settings.seed; };
  expect_fault(train_ranks(3, 3), {"setup", std::nullopt, {1}}, "the same starting weights");
}

}  // namespace
}  // namespace lockstep
