#include "engine/shards.h"

#include <gtest/gtest.h>

#include "engine/path_choice.h"
#include "kernels/cpu/runner.h"
#include "train/fingerprint.h"

namespace lockstep::engine {
namespace {

/// The tree as docs/data-parallel.md defines it: neighbours in pairs, round after round.
template <class Term, class Add>
Term add_in_pairs(std::vector<Term> terms, Add add) {
  while (terms.size() > 1) {
    std::vector<Term> sums;
    for (size_t i = 0; i < terms.size(); i += 2) {
      sums.push_back(i + 1 < terms.size() ? add(terms[i], terms[i + 1]) : terms[i]);
    }
    terms = std::move(sums);
  }
  return terms[0];
}

std::string bracket(const std::string& left, const std::string& right) {
  return "(" + left + "+" + right + ")";
}

std::string formula_of(ShardRange node) {
  std::vector<std::string> shards;
  for (int shard = node.first; shard < node.end; ++shard) shards.push_back(std::to_string(shard));
  return add_in_pairs(shards, bracket);
}

TEST(ShardTree, IsTheSameForAnyNumberOfRanks) {
  for (int shards = 1; shards <= 40; ++shards) {
    for (int ranks = 1; ranks <= shards; ++ranks) {
      ShardTree tree(shards);
      std::vector<std::string> sums;
      for (int rank = 0; rank < ranks; ++rank) {
        for (const ShardRange node : nodes_in(share_of(rank, ranks, shards), shards)) {
          std::string sum = formula_of(node);
          for (int joined = tree.push(node); joined > 0; --joined, sums.pop_back()) {
            sum = bracket(sums.back(), sum);
          }
          sums.push_back(sum);
        }
      }
      ASSERT_EQ(sums, std::vector{formula_of({0, shards})}) << ranks << " ranks";
    }
  }
}

TrainingSettings sharded(int shards, Kernels kernels, int steps = 6) {
  TrainingSettings settings = short_run(steps, kernels);
  settings.shards = shards;
  return settings;
}

TEST(Shards, GiveTheMeanOfPlainStepsOnTheirBatches) {
  const Model model = build_model(preset_zoo("small").at(0), 1);
  const TrainingSettings settings = sharded(7, Kernels::kFused);
  const auto runner = kernels::cpu::make_runner(1);
  EngineSettings sizes = engine_settings(model, settings);
  Batches batches(sizes.grid, settings.seed, settings.steps, settings.shards);
  const auto numbers_of = [](Engine& engine) {
    std::vector<float> numbers = engine.losses(1);
    for (const auto& tensor : engine.read(Quantity::kGradients)) {
      numbers.insert(numbers.end(), tensor.begin(), tensor.end());
    }
    return numbers;
  };
  const auto engine = make_fused_engine(model, sizes, *runner);
  engine->restart(model.values);
  Shards(*engine, c10::kCPU, runner.get(), batches).step(0);

  sizes.slices = 0;
  const auto plain = make_fused_engine(model, sizes, *runner);
  std::vector<std::vector<float>> each;
  for (int shard = 0; shard < settings.shards; ++shard) {
    plain->restart(model.values);
    plain->feed(0, batches.of_shard(0, shard));
    plain->step();
    each.push_back(numbers_of(*plain));
  }
  EXPECT_NE(each[0], each[1]);
  std::vector<float> mean = add_in_pairs(each, [](std::vector<float> sum, const auto& more) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i];
    return sum;
  });
  for (float& number : mean) number *= 1.0F / 7;
  EXPECT_EQ(numbers_of(*engine), mean);
}

TEST(Shards, KeepTheirBitsOnThisDeviceWithAndWithoutAGraph) {
  static_assert(kNumericsVersion == 1, "pin this version's fingerprint");
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  TrainingSettings settings = sharded(7, Kernels::kFused, 12);
  for (const bool graph : {false, true}) {
    settings.graph = graph;
    EXPECT_EQ(fingerprint(preset_zoo("small").at(0), settings, *device), "b8bf5f4d89a95cd2");
  }
}

TEST(Shards, TrainAlikeOnBothPaths) {
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  const ModelDefinition row = preset_zoo("small").at(9);
  const Item fused = train(row, sharded(3, Kernels::kFused), *device).item;
  const Item reference = train(row, sharded(3, Kernels::kReference), *device).item;
  ASSERT_EQ(fused.error() + reference.error(), "");
  ASSERT_EQ(reference.trained().losses.size(), 6U);
  for (size_t step = 0; step < fused.trained().losses.size(); ++step) {
    EXPECT_NEAR(reference.trained().losses[step], fused.trained().losses[step],
                1e-4 * fused.trained().losses[step])
        << step;
  }
}

TEST(Shards, HaveNoKnownAnswerAndSoGetASecondProcessor) {
  TrainingSettings settings;
  settings.shards = 2;
  settings.measure = false;
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  const Item record = train(preset_zoo("small").at(12), settings, *device).item;
  EXPECT_EQ(record.error(), "");
  const WitnessRecord witness = details_of<WitnessRecord>(record);
  EXPECT_EQ(witness.kind, "second processor");
  EXPECT_EQ(witness.shards, 2);
}

}  // namespace
}  // namespace lockstep::engine
