#include "results/evidence.h"

#include <gtest/gtest.h>

#include "results/known_answers.h"

namespace lockstep::results {
namespace {

TEST(Evidence, NamesEachCheckAndWhateverFellShort) {
  RunRecord run;
  run.batch = 4;
  run.t_len = 6;
  ModelRecord model;
  EXPECT_EQ(evidence_text(run, model), "not checked");

  model.witness = {kKnownAnswers, "", true, 300, 4, 6, {}, 0};
  model.verification = {true, 4, 6, 0, {PathCheck{}}};
  model.audit = {true, {0}, 0, {{"aten::mm", 5, 5, 0, 0.1, ""}}, {}};
  EXPECT_EQ(evidence_text(run, model),
            "ok: matches the known answers and float64; operators audited");

  model.witness = {kSecondProcessor, "", true, 2, 2, 6, {}, 0};
  model.verification->batch = model.verification->t_len = 1;
  model.verification->checks[0].conditioning.emplace();
  model.audit->operators[0] = {"aten::mm", 5, 4, 1, 0.1, "why"};
  EXPECT_EQ(evidence_text(run, model),
            "ok: matches a second processor for 2 steps (shrunk to batch 2, t_len 6) and float64 "
            "as far as this model's rounding allows (shrunk to batch 1, t_len 1); operators "
            "audited, large ones by sample, but for 1 call");

  model.verification->passed = false;
  EXPECT_EQ(evidence_text(run, model), "FAILED");
}

}  // namespace
}  // namespace lockstep::results
