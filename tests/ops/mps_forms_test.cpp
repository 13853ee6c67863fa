// Imitates what LibTorch 2.11 does on MPS, through the dispatcher.

#include "ops/reference/mps_forms.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/logspace.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/softplus.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engine/reference_optimizer.h"
#include "verify/faulty_operator.h"

namespace lockstep::checks {
namespace {

using engine::ReferenceOptimizer;
using Function = std::function<at::Tensor(const at::Tensor&)>;

constexpr double kRoundoff = 0x1p-24;

std::shared_ptr<void> replace(const std::string& name, const Function& function) {
  return inject(name, [=](Stack& stack, const Healthy& /*healthy*/, int /*call*/) {
    stack = {function(stack[0].toTensor().detach())};
  });
}

/// The largest relative error of values and slopes, in roundoffs of float32.
double error_of(const Function& form, const Function& exact, const Function& exact_slope,
                const at::Tensor& points) {
  const at::Tensor x = points.clone().requires_grad_();
  const at::Tensor y = form(x);
  y.sum().backward();
  const at::Tensor wide = points.to(at::kDouble);
  const at::Tensor ratios = at::cat({y.detach() / exact(wide), x.grad() / exact_slope(wide)});
  return (ratios - 1).abs().max().item<double>() / kRoundoff;
}

TEST(MpsForms, SoftplusKeepsSmallSteps) {
  const auto naive = replace("softplus", [](const at::Tensor& x) { return (1 + x.exp()).log(); });
  const Function library = [](const at::Tensor& x) { return at::softplus(x, 1, 40); };
  const Function slope = [](const at::Tensor& x) { return x.sigmoid(); };
  EXPECT_GT(error_of(library, library, slope, at::linspace(-7, 0, 100)), 500);
  EXPECT_LT(error_of(reference::softplus_for_mps, library, slope, at::linspace(-80, 200, 9999)), 8);
}

TEST(MpsForms, Expm1KeepsSmallDecays) {
  const auto naive = replace("expm1", [](const at::Tensor& x) { return x.exp() - 1; });
  const Function library = [](const at::Tensor& x) { return x.expm1(); };
  const Function slope = [](const at::Tensor& x) { return x.exp(); };
  const at::Tensor sizes = at::logspace(-12, 1.9, 9999);
  EXPECT_GT(error_of(library, library, slope, -at::logspace(-4, 0, 100)), 500);
  EXPECT_LT(error_of(reference::expm1_for_mps, library, slope, at::cat({-sizes, sizes})), 8);
}

TEST(MpsForms, NanComesThrough) {
  const at::Tensor nan = at::ones({1}) * NAN;
  EXPECT_TRUE(std::isnan(reference::softplus_for_mps(nan).item<float>()));
  EXPECT_TRUE(std::isnan(reference::expm1_for_mps(nan).item<float>()));
}

TEST(MpsForms, AnOverflowIsSkippedThoughAdamWIgnoresFoundInf) {
  const auto deaf =
      inject("_fused_adamw_.tensor_lr", [](Stack& stack, const Healthy& healthy, int /*call*/) {
        stack.back() = c10::IValue();
        healthy(stack);
      });
  using Method = ReferenceOptimizer::Method;
  for (const Method method : {Method::kFused, Method::kForeach, Method::kStrided}) {
    const auto weights_after = [&](const std::vector<double>& gradients) {
      at::Tensor weights = at::ones({3});
      ReferenceOptimizer optimizer({weights}, {ParameterInfo()}, 0.01);
      for (const double gradient : gradients) {
        const at::Tensor skipped =
            optimizer.update({at::ones({3}) * gradient}, at::ones({}), method, true);
        EXPECT_EQ(skipped.item<float>(), std::isfinite(gradient) ? 0 : 1);
      }
      return weights;
    };
    const at::Tensor expected = weights_after({0.5, 0.25});
    EXPECT_LT(expected[0].item<float>(), 1);
    EXPECT_TRUE(weights_after({INFINITY, 0.5, NAN, 0.25}).equal(expected));
  }
}

}  // namespace
}  // namespace lockstep::checks
