// Wide models have the bits of `kNumericsVersion` 1 under every plan. Those of fp32 are the
// fingerprints of release 1.0.0, which had the narrow plan alone.

#include <gtest/gtest.h>

#include <array>

#include "engine/path_choice.h"
#include "kernels/cpu/runner.h"
#include "support/gpu_plans.h"
#include "train/fingerprint.h"

namespace lockstep {
namespace {

static_assert(kNumericsVersion == 1, "pin this version's fingerprints");

struct WideCase {
  ModelDefinition row;
  TrainingSettings settings;
  const char* fingerprint;
};

constexpr std::array kMediumZoo{
    "4c47e36b8914dbbc",  // lstm_2d_sparse
    "2a0392122e46ed10",  // gru_2d_sparse
    "02c09a1dcae0dd66",  // s4d_portable_2d
    "465e12b08144ec4b",  // s4d_upstream_2d
    "52a111a46b28e6a2",  // s4_upstream_2d
    "6afe5396ae031ea8",  // mamba_portable_2d
    "a2ea0f82dccf6711",  // mamba_upstream_2d
    "92978c5bc2b1135c",  // mamba2_2d
    "cf4c19c0c36d91de",  // mamba3_2d
    "571c002593b98b20",  // transformer_scan_2d
    "664e8cce82d638e6",  // transformer_cafa_2d
    "39ac5d3527e743ac",  // transformer_flatten_2d
    "b58789e870d50820",  // cnn_2d_sparse
    "e33a5f53f84e0760",  // tcn_2d_sparse
    "3f2444687d72a0bb",  // mamba_upstream_3d
    "0f18ead89e3fd2e0",  // lstm_3d
};

std::vector<WideCase> pinned_runs() {
  std::vector<WideCase> all;
  for (const ModelDefinition& row : preset_zoo("medium")) {
    all.push_back({row, short_run(2, Kernels::kFused, 1), kMediumZoo.at(all.size())});
  }
  const auto ragged = [&](const char* fingerprint, int t_len, ModelDefinition row) {
    row.name = row.mixer + "_" + std::to_string(row.width);
    row.depth = 2;
    all.push_back({row, short_run(2, Kernels::kFused, 2, t_len), fingerprint});
  };
  ragged("7226e5d5faf910ec", 9,
         {.name = "", .mixer = "lstm", .width = 200, .lattice = Lattice({5, 7})});
  ragged("6764be09009029cc", 5,
         {.name = "", .mixer = "gru", .width = 515, .lattice = Lattice({3})});
  ragged("f3da11969aa6a1e4", 40,
         {.name = "", .mixer = "s4", .width = 200, .lattice = Lattice({3})});
  ragged("895c0bd299cad042", 7,
         {.name = "", .mixer = "s4d_lin", .width = 515, .lattice = Lattice({5})});
  ragged("54d99a35994e9d5a", 19,
         {.name = "", .mixer = "mamba", .width = 200, .lattice = Lattice({9}), .state = 5});
  ragged("bc065e3636ae27a4", 33,
         {.name = "", .mixer = "mamba_upstream", .width = 515, .lattice = Lattice({3})});
  ragged("4a41d95179d7a7db", 35,
         {.name = "",
          .mixer = "mamba2",
          .width = 200,
          .lattice = Lattice({7}),
          .state = 24,
          .head_width = 40});
  ragged("722cc16c43b3c049", 18,
         {.name = "",
          .mixer = "mamba3",
          .width = 192,
          .lattice = Lattice({5}),
          .state = 20,
          .head_width = 24});
  ragged("6a7498a71307d6a0", 70,
         {.name = "", .mixer = "attention", .width = 192, .lattice = Lattice({5}), .heads = 8});
  ragged("86755b193070207e", 3,
         {.name = "",
          .mixer = "attention",
          .width = 256,
          .lattice = Lattice({9, 11}),
          .composition = Composition::kFlatten,
          .heads = 8});
  ragged("7598210e654beecc", 11,
         {.name = "", .mixer = "attention", .width = 515, .lattice = Lattice({6}), .heads = 103});
  ragged("66c3ed75e412300d", 2,
         {.name = "",
          .mixer = "attention",
          .width = 200,
          .lattice = Lattice({6, 17}),
          .composition = Composition::kCafa,
          .heads = 10});
  ragged("0c9e4e210977f2bb", 9,
         {.name = "", .mixer = "cnn", .width = 515, .lattice = Lattice({13})});
  ragged("95e98a7cef872519", 300,
         {.name = "", .mixer = "tcn", .width = 200, .lattice = Lattice({2})});
  // Each width of blocks, and the largest tiles of a weight's gradient. The small presets have
  // none.
  static_assert(kBf16NumericsVersion == 2, "pin this version's fingerprints");
  const auto in_bf16 = [&](const char* fingerprint, int t_len, const char* mixer, int width,
                           int heads) {
    ragged(fingerprint, t_len,
           {.name = "", .mixer = mixer, .width = width, .lattice = Lattice({5}), .heads = heads});
    all.back().row.name += "_bf16";
    all.back().settings.precision = Precision::kBf16;
  };
  in_bf16("acb2e12644563974", 19, "attention", 48, 3);
  in_bf16("dcbee03f563bea41", 70, "attention", 96, 3);
  in_bf16("1d562b79c35bee04", 131, "attention", 64, 1);
  in_bf16("4ea4a2618ce4bb4b", 23, "attention", 128, 1);
  in_bf16("c2831e71fd4d5035", 7, "gru", 389, 1);
  in_bf16("e0711a12ff2f4c45", 300, "cnn", 400, 1);
  return all;
}

class WideBits : public ::testing::TestWithParam<size_t> {};

TEST_P(WideBits, UnderEveryPlan) {
  const auto device = cases::open_test_device();
  const WideCase pinned = pinned_runs().at(GetParam());
  const std::string lack = engine::lack_of_kernels(pinned.settings.precision, *device);
  if (!lack.empty()) GTEST_SKIP() << lack;
  EXPECT_EQ(fingerprint(pinned.row, pinned.settings, *device), pinned.fingerprint);
  for (const auto& plan : cases::gpu_plans({device, device->runner()})) {
    plan->rotate_tiles(static_cast<int>(GetParam()));
    DeviceWith replanned(plan);
    EXPECT_EQ(fingerprint(pinned.row, pinned.settings, replanned), pinned.fingerprint)
        << plan->name();
  }
}

/// Reaches every wide kernel with so little work that compute-sanitizer's racecheck can follow.
void expect_tiny_bits(size_t model, Precision precision) {
  const auto device = cases::open_test_device();
  const std::string lack = engine::lack_of_kernels(precision, *device);
  if (!lack.empty()) GTEST_SKIP() << lack;
  ModelDefinition row = preset_zoo("small").at(model);
  row.depth = 2;
  row.lattice = Lattice({2, 1});
  row.width = 48;
  row.heads = row.composition == Composition::kFlatten ? 3 : 2;  // a fast width, and another
  TrainingSettings settings = short_run(1, Kernels::kFused, 1, row.mixer == "attention" ? 35 : 18);
  settings.precision = precision;
  DeviceWith host(kernels::cpu::make_runner(1));
  const std::string expected = fingerprint(row, settings, host);
  ASSERT_EQ(expected.size(), 16) << expected;
  for (const auto& plan : cases::gpu_plans({device, device->runner()})) {
    DeviceWith replanned(plan);
    EXPECT_EQ(fingerprint(row, settings, replanned), expected) << plan->name();
  }
}

class TinyBits : public ::testing::TestWithParam<size_t> {};

TEST_P(TinyBits, UnderEveryPlan) {
  expect_tiny_bits(GetParam(), Precision::kFp32);
}

TEST_P(TinyBits, UnderEveryPlanInBf16) {
  expect_tiny_bits(GetParam(), Precision::kBf16);
}

INSTANTIATE_TEST_SUITE_P(Zoo, TinyBits, ::testing::Range<size_t>(0, kMediumZoo.size()),
                         [](const auto& run) { return preset_zoo("small")[run.param].name; });

INSTANTIATE_TEST_SUITE_P(WideCase, WideBits, ::testing::Range<size_t>(0, pinned_runs().size()),
                         [](const auto& run) { return pinned_runs()[run.param].row.name; });

}  // namespace
}  // namespace lockstep
