// Each known fault must be caught in each precision, and blamed on its own operator alone.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "audit/audited_run.h"
#include "audit/faults.h"

namespace lockstep::audit {
namespace {

class PlantedFault : public ::testing::TestWithParam<size_t> {};

TEST_P(PlantedFault, IsNamed) {
  const KnownFault& fault = known_faults()[GetParam()];
  const auto device = cases::open_test_device();
  ModelDefinition row = small_zoo_row(fault.model);
  if (fault.batch > 4) std::tie(row.width, row.depth) = std::pair(4, 1);
  const TrainedModel model(row, {.steps = 10}, *device);
  for (const Precision precision : fault.precisions) {
    SCOPED_TRACE(name_of(precision));
    const auto planted = fault.plant();
    const AuditRecord record = model.audit(precision, fault.batch).record;
    EXPECT_FALSE(record.passed);
    if (record.findings.empty()) continue;
    EXPECT_THAT(record.findings.front(),
                ::testing::ContainsRegex(
                    fmt::format(R"(^aten::{} is wrong on [^ ]+ \({}\): )", fault.op, fault.place)));
    if (fault.name != "NarrowedPrecision") {  // which is planted in several
      EXPECT_THAT(record.findings, ::testing::SizeIs(1));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Audit, PlantedFault, ::testing::Range<size_t>(0, known_faults().size()),
                         [](const auto& index) { return known_faults()[index.param].name; });

}  // namespace
}  // namespace lockstep::audit
