// The bits of fused bf16 are a promise. If a change moves them on purpose, raise
// `kBf16NumericsVersion`, pin the fingerprints that the failures print, and make the known answers.

#include "models/llama.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "device/published_peak.h"
#include "device/vendor_product.h"
#include "engine/path_choice.h"
#include "kernels/cpu/runner.h"
#include "kernels/program.h"
#include "support/gpu_plans.h"
#include "train/checked_part.h"
#include "train/fingerprint.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

static_assert(kBf16NumericsVersion == 2, "pin this version's fingerprints");

TrainingSettings settings_of(const ModelDefinition& row) {
  const Llama llama = row.llama.value_or(Llama{});
  TrainingSettings settings = short_run(llama.steps, Kernels::kFused, llama.batch, llama.t_len);
  settings.precision = Precision::kBf16;
  return settings;
}

bool has_bf16_kernels(const Device& device) {
  return engine::lack_of_kernels(Precision::kBf16, device).empty();
}

/// The CPU, with its products left to LibTorch, as a GPU's are.
class WithVendor final : public cases::ForwardingRunner {
 public:
  WithVendor() : ForwardingRunner(kernels::cpu::make_runner(1)) {}

  kernels::Tiling tiling() const override {
    kernels::Tiling tiling = ForwardingRunner::tiling();
    tiling.vendor_multiplies = true;
    return tiling;
  }
  void launch(const kernels::Launch& work) override {
    if (work.kernel != kernels::Kernel::kVendor) return ForwardingRunner::launch(work);
    multiply_by_vendor(work.stages->as<kernels::SnappedProduct>(), c10::kCPU);
  }
};

/// Flips one bit of one result of the product that is launched after so many others, counted
/// from the optimizer's last restart.
class WithWrongBit final : public cases::ForwardingRunner {
 public:
  WithWrongBit(std::shared_ptr<kernels::Runner> inner, int64_t after)
      : ForwardingRunner(std::move(inner)), after_(after) {}

  void clear(void* memory, size_t bytes) override {
    products_ = 0;
    ForwardingRunner::clear(memory, bytes);
  }
  void launch(const kernels::Launch& work) override {
    ForwardingRunner::launch(work);
    if (work.kernel != kernels::Kernel::kVendor || products_++ != after_) return;
    kernels::Bf16* const result = work.stages->as<kernels::SnappedProduct>().out.at(5);
    uint16_t bits = 0;
    download(&bits, result, sizeof bits);
    bits ^= 1U << 6;
    upload(result, &bits, sizeof bits);
  }

 private:
  int64_t after_;
  int64_t products_ = 0;
};

struct PinnedLlama {
  ModelDefinition row;
  const char* fingerprint;
};

std::vector<PinnedLlama> pinned_llamas() {
  // kv_heads, hidden, vocabulary, steps, batch, t_len
  return {
      {llama_row("whole_blocks", 256, 2, 4, {2, 320, 256, 3, 2, 128}), "7851dab3711d4c46"},
      {llama_row("one_token", 64, 1, 1, {1, 1, 2, 3, 1, 1}), "7c1fe59a6f6d9c3b"},
      {llama_row("ragged", 192, 2, 3, {1, 101, 1031, 3, 3, 75}), "d90aafc698ea92d9"},
      {llama_row("short_lines", 128, 1, 2, {2, 66, 50, 3, 29, 5}), "92134e03260987c7"},
      {llama_row("wide_heads", 256, 1, 2, {1, 128, 100, 2, 1, 200}), "91d260ec14e7c463"},
      {llama_row("many_tokens", 64, 1, 1, {1, 32, 40, 2, 65, 64}), "3320af2bae025546"},
      {llama_row("many_features", 64, 1, 1, {1, 4200, 4300, 2, 1, 20}), "ba7b86eb1d8bf232"},
  };
}

class Llamas : public ::testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    if (!has_bf16_kernels(*device_)) GTEST_SKIP() << "it has no bf16 kernels";
  }

  std::shared_ptr<Device> device_ = cases::open_test_device();
  PinnedLlama pinned_ = pinned_llamas().at(GetParam());
  TrainingSettings settings_ = settings_of(pinned_.row);
};

TEST_P(Llamas, HaveTheSameBitsEverywhere) {
  EXPECT_EQ(fingerprint(pinned_.row, settings_, *device_), pinned_.fingerprint);
  const auto expect_same = [&](std::shared_ptr<kernels::Runner> runner, const std::string& name) {
    DeviceWith other(std::move(runner));
    EXPECT_EQ(fingerprint(pinned_.row, settings_, other), pinned_.fingerprint) << name;
  };
  for (const auto& plan : cases::gpu_plans({device_, device_->runner()}))
    expect_same(plan, plan->name());
  int threads = 2;
  for (const kernels::cpu::InstructionSet* set : kernels::cpu::usable_instruction_sets()) {
    expect_same(kernels::cpu::make_runner(threads++, *set), set->name);
  }
  expect_same(std::make_shared<WithVendor>(), "LibTorch's products");
}

TEST_P(Llamas, AgreeWithFloat64OnBothPaths) {
  const Model model = build_model(pinned_.row, 1);
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    settings_.precision = precision;
    const std::vector<PathCheck> passes =
        checks::check_paths(model, model.values, "starting",
                            model.grid(settings_.batch, settings_.t_len), settings_, *device_);
    ASSERT_EQ(passes.size(), 2);
    EXPECT_EQ(checks::failure_message(passes), "");
    EXPECT_FALSE(passes[0].conditioning);
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, Llamas, ::testing::Range<size_t>(0, pinned_llamas().size()),
                         [](const auto& run) { return pinned_llamas()[run.param].row.name; });

TEST(Llama, OneWrongBitInALateProductFailsAndNamesTheStep) {
  const auto device = open_device({cases::open_test_device()->id().str()});  // with every core
  if (!has_bf16_kernels(*device)) GTEST_SKIP() << "it has no bf16 kernels";
  const ModelDefinition row = llama_preset("small");
  const TrainingSettings settings = settings_of(row);
  constexpr int64_t kProductsInAStep = 3 * (2 * 5 + 1);
  DeviceWith faulty(std::make_shared<WithWrongBit>(
      std::shared_ptr<kernels::Runner>(device, device->runner()), 190 * kProductsInAStep + 1));
  const Item wrong = train(row, settings, faulty).item;
  EXPECT_TRUE(wrong.is_wrong());
  EXPECT_THAT(wrong.error(), HasSubstr("differs from the known answer at step 190"));
}

TEST(Llama, ThePresetsHaveTheirSizes) {
  EXPECT_EQ(parameter_count(llama_preset("large")), 1'235'814'400);  // as Llama 3.2 1B
  EXPECT_NEAR(parameter_count(llama_preset("medium")), 125e6, 1e6);
  const auto bytes = [](const char* size) {
    const Model model = build_model(llama_preset(size), std::nullopt);
    const kernels::Tiling gpu{.whole_chunks = false,
                              .teams = 132,
                              .local_floats = 1 << 15,
                              .weights_in_panels = true,
                              .wide_from = 0,
                              .vendor_multiplies = true};
    return engine::fused_bytes(
        model, engine::engine_settings(model, settings_of(llama_preset(size))), gpu);
  };
  EXPECT_LT(bytes("medium"), int64_t{12} << 30);
  EXPECT_LT(bytes("large"), int64_t{36} << 30);
}

TEST(Llama, CountsOperationsAsPublishedFiguresOfMfuDo) {
  const ModelDefinition row = llama_preset("small");
  const Model model = build_model(row, std::nullopt);
  const auto runner = kernels::cpu::make_runner(1);
  const double per_token =
      3 * engine::make_fused_engine(model, {model.grid(1, 128)}, *runner)->forward_flops() / 128;
  const int64_t in_norms = 5 * row.width;
  EXPECT_EQ(per_token, 6 * (parameter_count(row) - in_norms) + 12 * row.depth * row.width * 128);
  EXPECT_EQ(published_peak("NVIDIA H200", "bf16"), 989e12);
  EXPECT_TRUE(std::isnan(published_peak("NVIDIA H200 MIG 1g.18gb", "bf16")));
}

TEST(Llama, TheChecksTakeTheFirstLayersAndWordsOfALargeOne) {
  const ModelDefinition row = llama_row("large", 512, 3, 8, {2, 8192, 9000});
  const Model whole = build_model(row, 1);
  const auto part =
      training::checked_part(row, whole, whole.values).value_or(training::CheckedPart{});
  ASSERT_EQ(part.text, "2 of 3 layers and 8192 of 9000 words");
  EXPECT_EQ(part.model.values[0],
            std::vector(whole.values[0].begin(), whole.values[0].begin() + 8192L * 512));
  EXPECT_EQ(part.starting[12], whole.values[12]);
  EXPECT_EQ(part.model.parameters.back().name, "model.norm.weight");
  EXPECT_FALSE(training::checked_part(llama_preset("small"), whole, whole.values));
}

}  // namespace
}  // namespace lockstep
