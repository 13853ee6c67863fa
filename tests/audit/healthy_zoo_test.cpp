// A healthy machine must pass, whatever the seed, sizes and precision. The suite tries one seed;
// LOCKSTEP_TEST_SEEDS=1-100 tries those. The largest shares of the budget are printed.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>

#include "audit/audited_run.h"

namespace lockstep::audit {
namespace {

/// Every other trial changes the row's own sizes, as a `--zoo` file may, down to a width of 1.
void draw_sizes(ModelDefinition& row, TrainingSettings& settings, RandomStream& random) {
  const auto any = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[static_cast<size_t>(random.uniform() * choices.size())];
  };
  std::tie(settings.batch, settings.t_len, settings.steps) =
      any({std::tuple(4, 6, 10), std::tuple(1, 1, 100), std::tuple(1, 2, 30), std::tuple(2, 3, 10),
           std::tuple(3, 1, 3), std::tuple(1, 19, 1)});
  row.depth = any({1, 3});
  if (any({true, false})) return;
  const bool in_pairs = row.mixer.starts_with("mamba2") || row.mixer.starts_with("mamba3");
  row.width = in_pairs ? any({2, 4, 6, 18}) : any({1, 2, 3, 4, 18});
  row.state = any({4, 12, 32});
  row.heads = row.width % 3 == 0 ? any({1, 3}) : 1;
  row.head_width = 4;
  row.lattice = Lattice::random(any({Shape{5}, Shape{1, 9}, Shape{2, 3, 2}}), any({0.0, 0.4}), 1);
}

void expect_no_false_alarm(Device& device, const std::vector<Precision>& precisions) {
  int first = 1;
  int last = 1;
  const char* seeds = std::getenv("LOCKSTEP_TEST_SEEDS");
  ASSERT_TRUE(seeds == nullptr ||
              (std::sscanf(seeds, "%d-%d", &first, &last) == 2 && first <= last));
  std::map<std::string, double> shares;  // by precision and operator
  for (int seed = first; seed <= last; ++seed) {
    RandomStream random(seed);
    for (ModelDefinition row : preset_zoo("small")) {
      TrainingSettings settings{.seed = static_cast<uint32_t>(seed)};
      draw_sizes(row, settings, random);
      const TrainedModel model(row, settings, device);
      for (const Precision precision : precisions) {
        SCOPED_TRACE(fmt::format("{}, seed {}, batch {}, t_len {}: {}", name_of(precision), seed,
                                 settings.batch, settings.t_len, definition_json(row)));
        const AuditRecord record = model.audit(precision).record;
        EXPECT_TRUE(record.passed) << fmt::format("{}", fmt::join(record.findings, "\n"));
        for (const OperatorRecord& op : record.operators) {
          const bool excused =
              precision == Precision::kFp16 && op.not_judged == "its values overflow";
          EXPECT_TRUE(op.judged == op.calls || excused) << op.name << ": " << op.not_judged;
          double& share = shares[name_of(precision) + (" " + op.name)];
          share = std::fmax(share, op.worst_share);
        }
      }
    }
  }
  for (const auto& [name, share] : shares) {
    if (share > 0.5) fmt::print("{} used {:.2f} of its budget\n", name, share);
  }
}

TEST(AuditOfAHealthyZoo, PassesInEachPrecision) {
  expect_no_false_alarm(*cases::open_test_device(),
                        {Precision::kFp32, Precision::kBf16, Precision::kFp16});
}

TEST(AuditOfAHealthyZoo, PassesWithTf32) {
  const auto device = cases::open_test_device(Tf32::kOn);
  if (!device->has_tf32()) GTEST_SKIP() << "this device has no TF32";
  expect_no_false_alarm(*device, {Precision::kFp32});
}

}  // namespace
}  // namespace lockstep::audit
