// The fused path's bits are a promise. If a change moves them on purpose, raise `kNumericsVersion`
// and pin the fingerprints that the failures print.

#include <gtest/gtest.h>

#include <array>

#include "kernels/cpu/runner.h"
#include "train/fingerprint.h"

namespace lockstep {
namespace {

static_assert(kNumericsVersion == 1, "pin this version's fingerprints");

struct Pinned {
  const char* usual;       // 20 steps at the default sizes
  const char* long_lines;  // 2 steps at batch 1 and t_len 17, which takes other routes in the scans
};

constexpr std::array<Pinned, 16> kPinned{{
    {"4baeed2ca5ad0143", "ab9730c37f420148"},  // lstm_2d_sparse
    {"0f188af8a7000311", "f817de2c0e25bd3c"},  // gru_2d_sparse
    {"b6652174602a05a2", "39caecbe068b1909"},  // s4d_portable_2d
    {"16e0ed12362df8f3", "afc4b7feeb5ed0b5"},  // s4d_upstream_2d
    {"664ebfae90d90bd6", "8d0de9047a86a5f1"},  // s4_upstream_2d
    {"44d8947618329296", "4a3bd7da46632010"},  // mamba_portable_2d
    {"534afd87c253484d", "28da7ccc1b3964a2"},  // mamba_upstream_2d
    {"7a3a4e6f369464e3", "64d2fc3c886f8899"},  // mamba2_2d
    {"da460fbdf8435c0e", "9710d2a4cf5d62ba"},  // mamba3_2d
    {"c1d4681846e01171", "080fc7d742ef05b2"},  // transformer_scan_2d
    {"c5441a3d2013b4ce", "32a7c4f73edcc31d"},  // transformer_cafa_2d
    {"3a78d6b303894e01", "86fa709633b745a0"},  // transformer_flatten_2d
    {"410bf849b353ea8f", "39987a8b6dcb052c"},  // cnn_2d_sparse
    {"744131427193a6e1", "369a85caccc2fa29"},  // tcn_2d_sparse
    {"d34876cbb6ee4877", "356ade52793030cb"},  // mamba_upstream_3d
    {"7dd899e790876e8d", "237ad19b691d09a4"},  // lstm_3d
}};

class SameBits : public ::testing::TestWithParam<size_t> {
 protected:
  ModelDefinition row_ = preset_zoo("small").at(GetParam());
  Pinned pinned_ = kPinned.at(GetParam());
  TrainingSettings usual_ = short_run(20, Kernels::kFused);
  TrainingSettings long_lines_ = short_run(2, Kernels::kFused, 1, 17);
};

TEST_P(SameBits, OnThisDeviceWithAndWithoutAGraph) {
  const auto device = cases::open_test_device();
  if (device->runner() == nullptr) GTEST_SKIP() << device->no_runner_reason();
  for (const bool graph : {false, true}) {
    if (graph && !device->has_graphs()) continue;
    usual_.graph = long_lines_.graph = graph;
    EXPECT_EQ(fingerprint(row_, usual_, *device), pinned_.usual) << "graph " << graph;
    EXPECT_EQ(fingerprint(row_, long_lines_, *device), pinned_.long_lines) << "graph " << graph;
  }
}

TEST_P(SameBits, WithAnyNumberOfThreads) {
  for (const int threads : {2, 16}) {
    DeviceWith cpu(kernels::cpu::make_runner(threads));
    EXPECT_EQ(fingerprint(row_, usual_, cpu), pinned_.usual) << threads << " threads";
  }
}

TEST_P(SameBits, WithEachInstructionSet) {
  for (const kernels::cpu::InstructionSet* set : kernels::cpu::usable_instruction_sets()) {
    DeviceWith cpu(kernels::cpu::make_runner(2, *set));
    EXPECT_EQ(fingerprint(row_, long_lines_, cpu), pinned_.long_lines) << set->name;
  }
}

INSTANTIATE_TEST_SUITE_P(Small, SameBits, ::testing::Range<size_t>(0, kPinned.size()),
                         [](const auto& row) { return zoo_row_name(row.param); });

}  // namespace
}  // namespace lockstep
