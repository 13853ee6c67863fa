// Every case of the table, at awkward sizes: the output and all gradients against float64.

#include <ATen/Context.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "cases/operands.h"
#include "engine/path_choice.h"
#include "kernels/cpu/runner.h"
#include "support/gpu_plans.h"
#include "support/test_device.h"

namespace lockstep::cases {
namespace {

Sizes lines(int count, int length, int width, int state, int heads) {
  return {{count, length, Lattice()}, width, state, heads};
}

Sizes lattice(int batch, int t_len, Lattice cells, int width, int heads) {
  return {{batch, t_len, std::move(cells)}, width, 4, heads};
}

std::vector<Sizes> awkward_sizes() {
  const Lattice empty_row_and_column({3, 3}, {true, false, true, false, false, false,  //
                                              true, false, true});
  return {
      lines(1, 1, 1, 1, 1),
      lines(5, 1, 32, 16, 4),
      lines(3, 2, 3, 2, 3),
      lines(7, 5, 15, 5, 3),
      lines(3, 9, 48, 6, 6),
      lines(9, 17, 34, 18, 2),
      lines(2, 33, 21, 64, 1),
      lines(3, 65, 16, 8, 2),
      lines(2, 301, 20, 6, 4),
      lines(331, 3, 17, 3, 1),
      lines(3, 7, 264, 20, 11),
      lines(2, 70, 128, 4, 2),
      lines(3, 19, 128, 8, 1),
      lines(5, 35, 128, 16, 4),
      lattice(2, 6, Lattice::random({6, 8}, 0.25, 11), 32, 4),
      lattice(2, 3, Lattice::random({7}, 0.3, 1), 5, 1),
      lattice(1, 2, Lattice({131}), 18, 2),
      lattice(3, 1, empty_row_and_column, 19, 1),
      lattice(1, 2, Lattice({2, 3}), 272, 17),
      lattice(1, 3, Lattice({3, 5, 2}), 12, 3),
      lattice(2, 1, Lattice::random({2, 17, 3}, 0.5, 2), 33, 3),
      lattice(1, 2, Lattice::random({2, 3, 1, 4}, 0.4, 3), 7, 1),
  };
}

std::string label(const Sizes& sizes) {
  std::string text =
      fmt::format("{}, state {}, heads {}, lattice", describe(sizes), sizes.state, sizes.heads);
  for (const int64_t length : sizes.grid.lattice.shape()) text += fmt::format(" {}", length);
  return text;
}

/// A case's own gradient is its output, so a kernel could mistake one for the other unnoticed.
/// This adds a tensor to the output, which makes the two differ.
Instance with_offset_output(const OperatorCase& plain, const Sizes& sizes, uint32_t seed) {
  Instance probe = instantiate(plain, sizes, seed);
  Value output;
  probe.model.body = [&output, body = probe.model.body](Value x) { return output = body(x); };
  const auto engine = engine::make_float64_engine(probe.model, probe.settings);
  engine->run(engine::Part::kForward);

  const auto make = [&](const Operands& operands) -> Body {
    const Body body = plain.make(operands);
    const Input offset{operands.uniform("offset", {output.lines, output.length, output.width})};
    return [=](Pass& pass) {
      const Value y = body(pass);
      pass.observe("operator's output", y);
      return y + offset(pass);
    };
  };
  return instantiate({plain.name, plain.summary, make}, sizes, seed);
}

checks::PassResult fused_pass(const Instance& instance, kernels::Runner& runner) {
  return run_instance(instance,
                      *engine::make_fused_engine(instance.model, instance.settings, runner));
}

::testing::AssertionResult agrees(const Instance& instance, const checks::PassResult& got,
                                  const checks::PassBudget& budget = checks::kFp32Budget) {
  const PathCheck check = judge(instance, got, float64_pass(instance), budget);
  if (check.passed) return ::testing::AssertionSuccess();
  const LayerError failure = check.first_failure.value_or(LayerError{});
  return ::testing::AssertionFailure() << failure.phase << ": " << failure.tensor << " is off by "
                                       << failure.error_over_budget << " times the budget";
}

::testing::AssertionResult same_bits(const Instance& instance, const checks::PassResult& a,
                                     const checks::PassResult& b) {
  const std::optional<LayerError> difference = checks::first_difference(instance.model, a, b);
  if (!difference) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "the bits of " << difference->tensor << " differ";
}

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
}

class Operator : public ::testing::TestWithParam<size_t> {
 protected:
  static const OperatorCase& tested() { return operator_cases()[GetParam()]; }

  static void for_each_size(const std::function<void(const Instance&)>& test) {
    uint32_t seed = 0;
    int fitting = 0;
    for (const Sizes& sizes : awkward_sizes()) {
      SCOPED_TRACE(label(sizes));
      try {
        test(with_offset_output(tested(), sizes, ++seed));
        ++fitting;
      } catch (const UnfitSizes&) {
        continue;
      }
    }
    EXPECT_GE(fitting, 3);
  }

  void expect_same_bits_everywhere(const Instance& instance, const checks::PassResult& got) const {
    const auto expect = [&](const std::string& name, kernels::Runner& runner) {
      EXPECT_TRUE(same_bits(instance, got, fused_pass(instance, runner))) << "on " << name;
    };
    expect("the CPU, with three threads", *kernels::cpu::make_runner(3));
    for (const auto& plan : gpu_plans({device_, device_->runner()})) expect(plan->name(), *plan);
    if (!device_->id().is_cpu()) return;
    for (const kernels::cpu::InstructionSet* set : kernels::cpu::usable_instruction_sets())
      expect(set->name, *kernels::cpu::make_runner(1, *set));
  }

  std::shared_ptr<Device> device_ = open_test_device();
};

TEST_P(Operator, FusedAgreesWithFloat64AndHasTheSameBitsEverywhere) {
  if (device_->runner() == nullptr) GTEST_SKIP() << device_->no_runner_reason();
  for_each_size([&](const Instance& instance) {
    const auto engine =
        engine::make_fused_engine(instance.model, instance.settings, *device_->runner());
    const checks::PassResult got = run_instance(instance, *engine);
    EXPECT_TRUE(agrees(instance, got));
    EXPECT_TRUE(same_bits(instance, got, checks::run_pass(*engine))) << "in a second pass";
    expect_same_bits_everywhere(instance, got);
  });
}

/// The grid is held to TF32's budget, which is five times tighter than that of bf16.
TEST_P(Operator, InBf16OnlyProductsChangeAndHaveTheSameBitsEverywhere) {
  const std::string lack = engine::lack_of_kernels(Precision::kBf16, *device_);
  if (!lack.empty()) GTEST_SKIP() << lack;
  bool changed = false;
  for_each_size([&](Instance instance) {
    const checks::PassResult in_fp32 = fused_pass(instance, *device_->runner());
    instance.settings.fused_precision = Precision::kBf16;
    const checks::PassResult got = fused_pass(instance, *device_->runner());
    if (same_bits(instance, got, in_fp32)) return;
    changed = true;
    EXPECT_TRUE(agrees(instance, got, checks::kTf32Budget));
    expect_same_bits_everywhere(instance, got);
  });
  const std::set<std::string> with_products = {"linear", "convolve", "convolve_dilated", "lstm",
                                               "gru",    "attend",   "attend_flattened"};
  EXPECT_EQ(changed, with_products.contains(tested().name));
}

TEST_P(Operator, ReferenceAgreesWithFloat64) {
  for_each_size([&](const Instance& instance) {
    // cuDNN's recurrences approximate tanh and the sigmoid to about 4e-6. That averages out over a
    // tensor, but not in one number, which LibTorch's own recurrence computes here.
    const Grid& grid = instance.settings.grid;
    at::globalContext().setUserEnabledCuDNN(grid.batch * grid.t_len > 1);
    const auto engine = engine::make_reference_engine(instance.model, instance.settings, *device_,
                                                      Precision::kFp32);
    EXPECT_TRUE(agrees(instance, run_instance(instance, *engine)));
  });
}

/// Each tensor in turn gets one bad number, at the second position of the first line.
TEST_P(Operator, NanAndInfinityComeThrough) {
  if (device_->runner() == nullptr) GTEST_SKIP() << device_->no_runner_reason();
  Instance instance = instantiate(tested(), lattice(2, 5, Lattice({2, 3, 2}), 18, 2), 1);
  const auto fused =
      engine::make_fused_engine(instance.model, instance.settings, *device_->runner());
  const auto float64 = engine::make_float64_engine(instance.model, instance.settings);
  for (size_t i = 0; i < instance.model.values.size(); ++i) {
    const ParameterInfo& info = instance.model.parameters[i];
    const bool has_lines = info.shape.size() == 3 && info.shape[1] > 1;
    float& element = instance.model.values[i].at(has_lines ? info.shape[2] : 0);
    const float healthy = element;
    for (const float bad : {std::nanf(""), std::numeric_limits<float>::infinity()}) {
      SCOPED_TRACE(fmt::format("{} in {}", bad, info.name));
      element = bad;
      const checks::PassResult want = run_instance(instance, *float64);
      const checks::PassResult got = run_instance(instance, *fused);
      // An infinity may end as a limit, as in tanh. A NaN may not.
      if (!std::isnan(bad) && all_finite(want.forward.back().values)) continue;
      EXPECT_FALSE(std::ranges::all_of(got.gradients, all_finite));
      // LibTorch's only NaN is then ∞·0 with the starting state, a product that we never form.
      if (!std::isnan(bad) && info.name == "hidden.weight") continue;
      EXPECT_FALSE(all_finite(got.forward.back().values));
    }
    element = healthy;
  }
  EXPECT_TRUE(agrees(instance, run_instance(instance, *fused))) << "a bad number stayed behind";
}

INSTANTIATE_TEST_SUITE_P(Table, Operator, ::testing::Range<size_t>(0, operator_cases().size()),
                         [](const auto& index) { return operator_cases()[index.param].name; });

}  // namespace
}  // namespace lockstep::cases
