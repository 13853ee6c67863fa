// Faults of the kinds that have been reported against real backends. Each must be caught and
// placed.

#include <ATen/ops/cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/forwarding_runner.h"
#include "verify/checks.h"
#include "verify/faulty_operator.h"

namespace lockstep::verify {
namespace {

using ::testing::HasSubstr;

/// The fault changes one of a healthy call's results, in place.
Fault spoil_result(size_t index, const std::function<void(const at::Tensor&, int call)>& spoil) {
  return [=](Stack& stack, const Healthy& healthy, int call) {
    healthy(stack);
    spoil(stack.at(index).toTensor(), call);
  };
}

Fault factor_missing() {
  return spoil_result(0, [](const at::Tensor& dx, int) { dx.mul_(std::numbers::sqrt2); });
}

void swap_input_and_forget_gates(Stack& stack, const Healthy& healthy, int /*call*/) {
  std::vector<at::Tensor> weights = stack[2].toTensorVector();
  for (at::Tensor& weight : weights) {
    const std::vector<at::Tensor> gates = weight.chunk(4);
    weight = at::cat({gates[1], gates[0], gates[2], gates[3]});
  }
  stack[2] = weights;
  healthy(stack);
}

Fault zero_past(int64_t dimension, int64_t size) {
  return spoil_result(0, [=](const at::Tensor& y, int) { y.slice(dimension, size).zero_(); });
}

Fault stale_result() {
  return spoil_result(0, [last = std::make_shared<at::Tensor>()](const at::Tensor& y, int) {
    const at::Tensor fresh = y.clone();
    if (last->defined() && last->sizes() == y.sizes()) y.copy_(*last);
    *last = fresh;
  });
}

/// The input's gradient stays right. The weight's and the bias's lack the first line's rows.
void drop_rows_from_sums(Stack& stack, const Healthy& healthy, int /*call*/) {
  Stack fewer = stack;
  fewer[0] = stack[0].toTensor().clone();
  fewer[0].toTensor()[0].zero_();
  healthy(fewer);
  healthy(stack);
  stack = {stack[0], fewer[1], fewer[2]};
}

Fault one_nan(int in_call) {
  return spoil_result(0, [=](const at::Tensor& y, int call) {
    if (call == in_call) y[3][5][1].fill_(std::nan(""));
  });
}

/// The exponent's lowest bit, which only halves or doubles one weight's gradient.
Fault flipped_exponent_bit(int in_call) {
  return spoil_result(1, [=](const at::Tensor& dw, int call) {
    if (call == in_call) dw[3][5].view(at::kInt)[1].bitwise_xor_(1 << 23);
  });
}

struct FaultCase {
  std::string name;
  std::string model;
  std::function<std::shared_ptr<void>()> inject;
  std::string phase, layer, tensor;  // where it must be placed
};

std::vector<FaultCase> fault_cases() {
  const auto in = [](const char* op, const Fault& fault) {
    return [=] { return inject(op, fault); };
  };
  const char* cnn = "cnn_2d_sparse";  // four layers: a pass calls each operator four times
  return {
      {"FactorMissingInBackward", cnn, in("gelu_backward", factor_missing()),  //
       "backward", "layer 3", "nd.mixers.3.convs.0.bias"},
      {"GatesInTheWrongOrder", "lstm_2d_sparse", in("lstm.input", swap_input_and_forget_gates),
       "forward", "layer 0", "output"},
      {"RowsWrongPastASize", cnn, in("addmm", zero_past(0, 1024)), "forward", "in_proj", "output"},
      {"ChannelsWrongPastASize", cnn, in("convolution", zero_past(1, 31)),  //
       "forward", "layer 0", "output"},
      {"StaleBuffer", cnn, in("gelu", stale_result()), "forward", "layer 1", "output"},
      {"RowsMissingFromNormsSum", "mamba2_2d",
       in("native_layer_norm_backward", drop_rows_from_sums),  //
       "backward", "layer 3", "nd.norms.3.bias"},
      {"NarrowedPrecision", "gru_2d_sparse", inject_tf32, "forward", "in_proj", "output"},
      {"OneNan", cnn, in("convolution", one_nan(2)), "forward", "layer 2", "output"},
      {"OneNanInTheSecondPass", cnn, in("convolution", one_nan(4 + 1)),  //
       "forward", "layer 1", "output"},
      {"OneFlippedExponentBit", cnn, in("convolution_backward", flipped_exponent_bit(1)),
       "backward", "layer 2", "nd.mixers.2.convs.0.weight"},
  };
}

std::vector<PathCheck> check_row(const std::string& name, const Device& device,
                                 const TrainingSettings& settings = {}) {
  const ModelDefinition row = small_zoo_row(name);
  const Model model = model_from(row, starting_weights(row, settings.seed), settings.t_len);
  return check_paths(model, model.values, "starting", checked_grid(row, settings), settings,
                     device);
}

class InjectedFault : public ::testing::TestWithParam<size_t> {};

TEST_P(InjectedFault, IsCaughtAndPlaced) {
  const FaultCase tested = fault_cases()[GetParam()];
  const auto device = cases::open_test_device();
  std::shared_ptr<void> fault = tested.inject();
  const std::vector<PathCheck> checks = check_row(tested.model, *device);
  for (const PathCheck& check : checks) EXPECT_EQ(check.passed, check.path == "fused");
  const LayerError failure = checks.back().first_failure.value_or(LayerError{});
  EXPECT_EQ(failure.phase, tested.phase);
  EXPECT_EQ(failure.layer, tested.layer);
  EXPECT_EQ(failure.tensor, tested.tensor);
  EXPECT_FALSE(checks.back().worst_error_over_budget < 10) << "it was caught only narrowly";

  fault.reset();
  EXPECT_EQ(failure_message(check_row(tested.model, *device)), "");
}

INSTANTIATE_TEST_SUITE_P(Kinds, InjectedFault, ::testing::Range<size_t>(0, fault_cases().size()),
                         [](const auto& index) { return fault_cases()[index.param].name; });

TEST(Faults, OnePastASizeShowsOnlyAtThatSize) {
  const auto device = cases::open_test_device();
  const auto fault = inject("addmm", zero_past(0, 1024));
  EXPECT_EQ(failure_message(check_row("cnn_2d_sparse", *device, {.batch = 3})), "");
  EXPECT_NE(failure_message(check_row("cnn_2d_sparse", *device, {.batch = 4})), "");
}

TEST(Faults, OneThatSpoilsFloat64TooIsCaughtByTheFusedPath) {
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  const auto fault = inject("gelu_backward", factor_missing(), Reach::kEveryType);
  EXPECT_THAT(failure_message(check_row("cnn_2d_sparse", *device)),
              HasSubstr("backward phase, layer 3"));
}

/// Three features a position: healthy passes are ten times past the fixed budget.
std::string failure_of_narrow_model(const Device& device) {
  const ModelDefinition row{"narrow", "cnn", 3, 6, Lattice({4, 4})};
  const TrainingSettings settings;
  const Model model = model_from(row, starting_weights(row, settings.seed), settings.t_len);
  return failure_message(
      check_paths(model, model.values, "starting", checked_grid(row, settings), settings, device));
}

TEST(Faults, ConditioningExcusesNone) {
  const auto device = cases::open_test_device();
  ASSERT_EQ(failure_of_narrow_model(*device), "");
  const auto in_first_call = spoil_result(0, [](const at::Tensor& dx, int call) {
    if (call == 0) dx.mul_(1.01);
  });
  for (const Fault& fault : {factor_missing(), in_first_call}) {
    const auto injected = inject("gelu_backward", fault);
    EXPECT_THAT(failure_of_narrow_model(*device), HasSubstr("the reference path failed"));
  }
  if (device->runner() == nullptr) return;
  const auto in_float64_too = inject("gelu_backward", factor_missing(), Reach::kEveryType);
  EXPECT_THAT(failure_of_narrow_model(*device), HasSubstr("the fused path failed"));
}

TEST(Faults, AMissingFactorShowsEvenInNarrowPrecision) {
  const auto device = cases::open_test_device();
  const auto fault = inject("gelu_backward", factor_missing());
  for (const Precision precision : {Precision::kBf16, Precision::kFp16}) {
    EXPECT_THAT(failure_message(check_row("cnn_2d_sparse", *device, {.precision = precision})),
                HasSubstr("backward phase, layer 3"));
  }
}

TEST(Faults, OneOnTheTrainedWeightsFailsTheModel) {
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  // The audit's two steps come first, and then two passes on the starting weights.
  const auto fault = inject("convolution", one_nan(4 * 4 + 3));
  const ModelRecord record =
      train(small_zoo_row("cnn_2d_sparse"), {.steps = 2, .measure = false}, *device).record;
  EXPECT_EQ(record.path, "fused");
  EXPECT_THAT(record.error, HasSubstr("the reference path failed its check on the trained weights: "
                                      "forward phase, layer 3, output is not finite"));
  EXPECT_FALSE(record.verification.value_or(Verification{.passed = true, .checks = {}}).passed);
}

/// The CPU, but the last bit of one number is wrong in the first result that is read back.
class FlakyDevice final : public Device {
 public:
  FlakyDevice() : Device(at::kCPU, {"cpu", 1}) { runner_ = std::make_shared<Flaky>(runner_); }

 private:
  struct Flaky final : cases::ForwardingRunner {
    using ForwardingRunner::ForwardingRunner;
    void download(void* to, const void* from, size_t bytes) override {
      ForwardingRunner::download(to, from, bytes);
      if (downloads++ == 0) *static_cast<unsigned char*>(to) ^= 1U;
    }
    int downloads = 0;
  };
};

TEST(Faults, OnTheFusedPathOneBitBetweenPassesIsAFailure) {
  const std::vector<PathCheck> checks = check_row("cnn_2d_sparse", FlakyDevice());
  EXPECT_FALSE(checks.front().repeatable);
  EXPECT_THAT(failure_message(checks),
              HasSubstr("the fused path failed its check on the starting weights: repeat phase"));
}

TEST(Faults, OnTheReferencePathOneBitBetweenPassesIsOnlyRecorded) {
  const auto device = cases::open_test_device();
  const auto fault = inject("convolution_backward", spoil_result(2, [](const auto& db, int call) {
                              if (call == 0) db.view(at::kInt)[0].bitwise_xor_(1);
                            }));
  const PathCheck check = check_row("cnn_2d_sparse", *device).back();
  EXPECT_FALSE(check.repeatable);
  EXPECT_TRUE(check.passed);
}

}  // namespace
}  // namespace lockstep::verify
