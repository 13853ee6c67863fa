#include "checks/outcome.h"

#include <gtest/gtest.h>

#include "support/sample_run.h"

namespace lockstep::checks {
namespace {

TEST(Evidence, NamesEachCheckAndWhateverFellShort) {
  testing::StoredRun run = testing::sample_run({"lstm"});
  results::StoredItem& model = run.models[0];
  const auto text = [&] { return evidence_text(run.read().items[0]); };

  model.witness = {kKnownAnswers, "", true, testing::kSampleSteps, 4, 6, {}, 0};
  model.audit = {true, {0}, 0, {{"aten::mm", 5, 5, 0, 0.1, ""}}, {}};
  EXPECT_EQ(text(), "matches the known answers and float64; operators audited");
  EXPECT_EQ(run.read().items[0].checked_steps(), testing::kSampleSteps);

  model.witness = {kSecondProcessor, "", true, 2, 2, 6, {}, 0};
  model.verification->batch = model.verification->t_len = 1;
  model.verification->checks[0].conditioning.emplace();
  model.audit->operators[0] = {"aten::mm", 5, 4, 1, 0.1, "why"};
  EXPECT_EQ(text(),
            "matches a second processor for 2 steps (shrunk to batch 2, t_len 6) and float64 "
            "as far as this model's rounding allows (shrunk to batch 1, t_len 1); operators "
            "audited, large ones by sample, but for 1 call");
}

TEST(Outcome, ALossThatTwoProcessorsLoseIsTheModels) {
  testing::StoredRun run = testing::sample_run({"lstm"});
  results::StoredItem& model = run.models[0];
  model.training.losses.resize(3);
  model.training.losses[2] = kNotMeasured;
  const auto gravity = [&] { return run.read().items[0].failure.value_or(Failure{}).gravity(); };
  EXPECT_EQ(gravity(), std::pair(Verdict::kWrongResult, Culprit::kUnknown));

  model.witness = {kSecondProcessor, "", true, 3, 4, 6, {}, 0};
  EXPECT_EQ(gravity(), std::pair(Verdict::kDiverged, Culprit::kModel));

  model.witness = {kSecondProcessor, "", false, 3, 4, 6, 2, 0};
  EXPECT_EQ(gravity(), std::pair(Verdict::kWrongResult, Culprit::kMachine));
}

}  // namespace
}  // namespace lockstep::checks
