// The rule itself: what it must reject, and how fine a mistake it sees.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "engine/batches.h"
#include "verify/checks.h"
#include "verify/faulty_operator.h"

namespace lockstep::checks {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

bool passes(const std::vector<double>& got, const std::vector<double>& want) {
  PathCheck check;
  conclude({{"forward", "layer 0", "output", relative_error(got, want) / kFp32Budget.tolerance},
            {"forward", "layer 0", "a later, healthy tensor", 0}},
           check);
  EXPECT_EQ(check.passed, check.worst_error_over_budget <= 1);
  return check.passed;
}

TEST(Agreement, NothingThatIsNotANumberPasses) {
  EXPECT_TRUE(passes({1, 2, 0}, {1, 2, 0}));
  for (const double bad : {std::nan(""), kEndless, -kEndless}) {
    EXPECT_FALSE(passes({1, bad, 3}, {1, 2, 3}));
    EXPECT_FALSE(passes({1, 2, 3}, {1, bad, 3}));
    EXPECT_FALSE(passes({bad}, {bad}));
  }
  EXPECT_FALSE(passes({1, 2}, {1, 2, 3}));
  EXPECT_FALSE(passes({1e-30}, {0}));
}

TEST(Agreement, NoEvidenceIsNoPass) {
  PathCheck check;
  check.passed = true;
  conclude({}, check);
  EXPECT_FALSE(check.passed);
  EXPECT_NE(failure_message({check}), "");
}

TEST(Agreement, EachNormSeesWhatTheOtherMisses) {
  std::vector<double> want(10000, 1);
  std::vector<double> got = want;
  got[7] += 1e-4;
  EXPECT_FALSE(passes(got, want)) << "one wrong element among many";
  want[0] = 100;
  got = want;
  for (double& value : got) value += 1e-4;
  EXPECT_FALSE(passes(got, want)) << "many wrong elements beside a large one";
}

TEST(Agreement, SizesAreTheRunsOwnUpToTheLimits) {
  const auto checked = [](const ModelDefinition& row, int batch, int t_len) {
    const Grid grid = checked_grid(row, {.batch = batch, .t_len = t_len});
    return std::pair(grid.batch, grid.t_len);
  };
  for (const ModelDefinition& row : preset_zoo("small")) {
    EXPECT_EQ(checked(row, 40, 6), std::pair(40, 6));
    EXPECT_EQ(checked(row, 4, 60), std::pair(4, 60));
  }
  const ModelDefinition narrow{"narrow", "cnn", 4, 1, Lattice({64})};
  EXPECT_EQ(checked(narrow, 1000, 8), std::pair(128, 8));
  EXPECT_EQ(checked(narrow, 4, 5000), std::pair(1, 1024));
  EXPECT_EQ(checked({"wide", "cnn", 8192, 256, Lattice({64})}, 4, 6), std::pair(1, 1));
}

TEST(Agreement, TheBudgetIsNotWidenedAtTheDefaultSizes) {
  const PassBudget budget = budget_for("fp32", 4 * 6 * 120);
  EXPECT_EQ(budget.gradient_tolerance, 2e-5);
  EXPECT_EQ(budget.cancelling_tolerance, 4e-4);
}

class ZooPass : public ::testing::TestWithParam<size_t> {
 protected:
  PassResult pass_on(engine::Engine& engine) const {
    engine.restart(model_.values);
    engine.feed(0, engine::repeated_batch(settings_.grid, 2, 1));
    return run_pass(engine);
  }

  PathCheck judged(const PassResult& got, const PassResult& want, const PassBudget& budget) const {
    PathCheck check;
    conclude(pass_errors(model_, got, want, budget), check);
    return check;
  }

  ModelDefinition row_ = preset_zoo("small").at(GetParam());
  engine::EngineSettings settings_{{1, 6, row_.lattice}, engine::Objective::kCheck};
  Model model_ = model_from(row_, starting_weights(row_, 1), 6);
};

TEST_P(ZooPass, AnyGradientThatIsOffByAThousandthIsNamed) {
  PassResult want = pass_on(*engine::make_float64_engine(model_, settings_));
  want.forward.clear();
  PassResult got = want;
  for (size_t i = 0; i < want.gradients.size(); ++i) {
    for (double& gradient : got.gradients[i]) gradient *= 1.001;
    const PathCheck check = judged(got, want, kFp32Budget);
    EXPECT_EQ(check.first_failure.value_or(LayerError{}).tensor, model_.parameters[i].name);
    got.gradients[i] = want.gradients[i];
  }
}

TEST_P(ZooPass, Tf32ErrorsFitOnlyTheTf32Budget) {
  const auto device = cases::open_test_device();
  const auto narrowing = inject_tf32();
  const PassResult got =
      pass_on(*engine::make_reference_engine(model_, settings_, *device, Precision::kFp32));
  const PassResult want =
      pass_on(*engine::make_float64_engine(model_, settings_, got.forward, kTf32Budget.tolerance));
  EXPECT_GT(judged(got, want, kFp32Budget).worst_error_over_budget, 10);
  EXPECT_EQ(failure_message({judged(got, want, kTf32Budget)}), "");
}

INSTANTIATE_TEST_SUITE_P(Zoo, ZooPass, ::testing::Range<size_t>(0, 16),
                         [](const auto& index) { return zoo_row_name(index.param); });

}  // namespace
}  // namespace lockstep::checks
