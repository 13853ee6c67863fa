// A healthy machine must pass, whatever the seed, sizes and precision. The suite tries one seed;
// LOCKSTEP_TEST_SEEDS=1-100 tries those, and the shares of each budget that they used are printed.

#include <ATen/Context.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <map>

#include "engine/path_choice.h"
#include "verify/checks.h"

namespace lockstep::checks {
namespace {

std::pair<int, int> seeds_to_try(int usual_count = 1) {
  std::pair range{1, usual_count};
  const char* text = std::getenv("LOCKSTEP_TEST_SEEDS");
  if (text != nullptr && (std::sscanf(text, "%d-%d", &range.first, &range.second) != 2 ||
                          range.first > range.second)) {
    throw Error("LOCKSTEP_TEST_SEEDS must be a range, such as 1-100");
  }
  return range;
}

struct Trial {
  ModelDefinition definition;
  TrainingSettings settings;

  std::string label() const {
    return fmt::format("seed {}, batch {}, t_len {}, {} steps: {}", settings.seed, settings.batch,
                       settings.t_len, settings.steps, definition_json(definition));
  }
};

template <class T>
T pick(RandomStream& random, std::initializer_list<T> choices) {
  return choices.begin()[static_cast<size_t>(random.uniform() * choices.size())];
}

/// Anything that a zoo file may say, with the narrowest widths the most often.
Trial draw_zoo_row(uint32_t seed, RandomStream& random) {
  const auto any = [&](std::initializer_list<int> choices) { return pick(random, choices); };
  Trial trial;
  trial.settings = {.steps = any({1, 1, 2, 5, 30}),
                    .batch = any({1, 2, 4}),
                    .t_len = any({1, 2, 6, 6, 9}),
                    .seed = seed,
                    .kernels = any({0, 0, 0, 1}) == 1 ? Kernels::kReference : Kernels::kAuto,
                    .measure = false};
  ModelDefinition& row = trial.definition;
  row.name = "random";
  row.mixer = pick(random, {"lstm", "gru", "s4d_lin", "s4d_legs", "s4", "mamba", "mamba_upstream",
                            "mamba2", "mamba3", "attention", "cnn", "tcn"});
  row.width = any({1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 17, 32});
  row.depth = any({1, 2, 3, 4, 6, 8});
  while (true) {
    row.state = any({1, 2, 4, 8, 16});
    row.heads = any({1, 2, 3, 4});
    row.head_width = any({1, 2, 3, 4, 8});
    row.composition = static_cast<Composition>(any({0, 0, 1, 2}));
    Shape shape(any({0, 1, 2, 2, 3}));
    for (int64_t& length : shape) length = any({1, 2, 3, 4, 5});
    row.lattice = Lattice::random(shape, pick(random, {0.0, 0.4}), seed);
    try {
      parameter_count(row);
      return trial;
    } catch (const Error&) {  // these sizes do not suit the mixer
    }
  }
}

/// One trial in three changes the row's own sizes, as a `--zoo` file may.
Trial draw_trial(ModelDefinition row, uint32_t seed, RandomStream& random) {
  const auto any = [&]<class T>(std::initializer_list<T> choices) { return pick(random, choices); };
  TrainingSettings settings;
  settings.seed = seed;
  settings.verify = settings.measure = false;
  std::tie(settings.batch, settings.t_len, settings.steps) =
      any({std::tuple(4, 6, 30), std::tuple(1, 1, 300), std::tuple(1, 2, 100), std::tuple(2, 3, 30),
           std::tuple(7, 1, 10), std::tuple(3, 5, 3), std::tuple(1, 17, 10), std::tuple(1, 33, 1)});
  if (random.uniform() < 1.0 / 3) {
    row.width = any({6, 18, 48});
    row.depth = any({1, 3, 8});
    row.state = any({4, 12, 32});
    row.heads = any({1, 3});
    row.head_width = any({4, 12});
    row.lattice = Lattice::random(any({Shape{5}, Shape{1, 9}, Shape{2, 3, 2}}), any({0.0, 0.4}), 1);
  }
  return {row, settings};
}

/// The largest share of the budget, for each path and phase.
class Shares {
 public:
  void add(const PathCheck& check, const std::string& model) {
    ++checks_;
    conditioned_ += check.conditioning ? 1 : 0;
    for (const LayerError& layer : check.layers) {
      auto& [share, where] = worst_[check.path + " " + check.budget + " " + layer.phase];
      if (layer.error_over_budget <= share) continue;
      share = layer.error_over_budget;
      where = model + " " + layer.tensor;
    }
  }
  void print() const {
    fmt::print("{} checks, {} with an allowance for conditioning, used at most:\n", checks_,
               conditioned_);
    for (const auto& [kind, worst] : worst_) {
      fmt::print("  {:<24} {:.3f}  {}\n", kind, worst.first, worst.second);
    }
  }

 private:
  int checks_ = 0;
  int conditioned_ = 0;
  std::map<std::string, std::pair<double, std::string>> worst_;
};

void expect_no_false_alarm(Device& device, Precision precision, const std::string& budget) {
  Shares shares;
  const auto [first, last] = seeds_to_try();
  for (int seed = first; seed <= last; ++seed) {
    RandomStream random(seed);
    for (const ModelDefinition& row : preset_zoo("small")) {
      Trial trial = draw_trial(row, seed, random);
      SCOPED_TRACE(trial.label());
      const TrainingResult trained = train(trial.definition, trial.settings, device);
      ASSERT_EQ(trained.item.error(), "");
      trial.settings.precision = precision;
      const Grid grid = checked_grid(trial.definition, trial.settings);
      for (const auto& [name, weights] :
           {std::pair("starting", starting_weights(trial.definition, seed)),
            std::pair("trained", trained.weights.value_or(Weights{}))}) {
        const Model model = model_from(trial.definition, weights, grid.t_len);
        const auto checks = check_paths(model, model.values, name, grid, trial.settings, device);
        EXPECT_EQ(failure_message(checks), "");
        EXPECT_EQ(checks.size(),
                  engine::lack_of_kernels(engine::fused_precision(false, precision), device).empty()
                      ? 2U
                      : 1U);
        EXPECT_EQ(checks.back().budget, budget);
        for (const PathCheck& check : checks) shares.add(check, row.name);
      }
    }
  }
  shares.print();
}

TEST(NoFalseAlarm, InFp32) {
  expect_no_false_alarm(*cases::open_test_device(), Precision::kFp32, "fp32");
}

TEST(NoFalseAlarm, InBf16) {
  expect_no_false_alarm(*cases::open_test_device(), Precision::kBf16, "bf16");
}

TEST(NoFalseAlarm, InFp16) {
  expect_no_false_alarm(*cases::open_test_device(), Precision::kFp16, "fp16");
}

TEST(NoFalseAlarm, InRandomZooFiles) {
  const auto device = cases::open_test_device();
  Shares shares;
  const auto [first, last] = seeds_to_try(20);
  for (int seed = first; seed <= last; ++seed) {
    RandomStream random(seed);
    for (int row = 0; row < 2; ++row) {
      const Trial trial = draw_zoo_row(seed, random);
      const Item record = train(trial.definition, trial.settings, *device).item;
      EXPECT_EQ(record.error(), "") << trial.label();
      EXPECT_EQ(record.details<WitnessRecord>() != nullptr, record.trained().path == "fused")
          << trial.label();
      for (const PathCheck& check : details_of<Verification>(record).checks) {
        shares.add(check, trial.definition.mixer);
      }
    }
  }
  shares.print();
}

TEST(NoFalseAlarm, WhereANarrowModelMagnifiesRounding) {
  const auto device = cases::open_test_device();
  const ModelDefinition cnn{"cnn_3", "cnn", 3, 6, Lattice({4, 4})};
  ModelDefinition mamba{"mamba3_4", "mamba3", 4, 8, Lattice({4, 4})};
  mamba.head_width = 4;
  for (const ModelDefinition& row : {cnn, mamba}) {
    const Item record = train(row, {.steps = 1, .measure = false}, *device).item;
    EXPECT_EQ(record.error(), "") << row.name;
    const auto checks = details_of<Verification>(record).checks;
    EXPECT_TRUE(device->runner() == nullptr ||
                std::ranges::any_of(
                    checks,
                    [](const auto& check) {
                      return check.conditioning.value_or(LayerError{}).error_over_budget > 1;
                    }))
        << row.name;
  }
}

TEST(NoFalseAlarm, OnLongLines) {
  const auto device = cases::open_test_device();
  const TrainingSettings settings{.steps = 1, .batch = 1, .t_len = 125, .measure = false};
  for (const char* mixer : {"s4d_lin", "s4d_legs", "s4", "mamba3"}) {
    const ModelDefinition row{mixer, mixer, 32, 2, Lattice({8}), Composition::kFlatten};
    EXPECT_EQ(train(row, settings, *device).item.error(), "") << mixer;
  }
}

/// As PyTorch starts: cuDNN may take TF32, and other products may not.
TEST(NoFalseAlarm, CudnnsTf32WidensOnlyTheBudgetsOfItsCallers) {
  const auto device = cases::open_test_device(Tf32::kOn);
  if (!device->has_tf32()) GTEST_SKIP() << "this device has no TF32";
  at::globalContext().setAllowTF32CuBLAS(false);
  for (const auto& [name, budget] :
       {std::pair("lstm_2d_sparse", "tf32"), std::pair("gru_2d_sparse", "tf32"),
        std::pair("tcn_2d_sparse", "tf32"), std::pair("mamba2_2d", "fp32")}) {
    const Item record = train(small_zoo_row(name), {.steps = 2, .measure = false}, *device).item;
    EXPECT_EQ(record.error(), "") << name;
    for (const PathCheck& check : details_of<Verification>(record).checks) {
      EXPECT_EQ(check.budget, check.path == "fused" ? "fp32" : budget) << name;
    }
  }
  cases::open_test_device();  // turns TF32 off again
}

TEST(NoFalseAlarm, WithTf32) {
  const auto device = cases::open_test_device(Tf32::kOn);
  if (!device->has_tf32()) GTEST_SKIP() << "this device has no TF32";
  expect_no_false_alarm(*device, Precision::kFp32, "tf32");
  cases::open_test_device();  // turns TF32 off again
}

TEST(NoFalseAlarm, WhereALayerIsOneNumber) {
  const auto device = cases::open_test_device(Tf32::kOff);
  for (uint32_t seed = 1; seed <= 8; ++seed) {
    for (const char* mixer : {"lstm", "gru"}) {
      const TrainingSettings settings{
          .steps = 3, .batch = 1, .t_len = 1, .seed = seed, .measure = false};
      const Item item = train({"tiny", mixer, 1, 2, Lattice()}, settings, *device).item;
      EXPECT_EQ(item.error(), "") << mixer << ' ' << seed;
      EXPECT_TRUE(details_of<Verification>(item).passed);
    }
  }
}

}  // namespace
}  // namespace lockstep::checks
