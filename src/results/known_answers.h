#pragma once

// The bits that the presets' fused runs give on every healthy machine. See docs/verification.md.

#include <optional>
#include <string>
#include <vector>

#include "lockstep/results.h"

namespace lockstep::results {

// The values of `WitnessRecord::kind`.
inline constexpr const char* kKnownAnswers = "known answers";
inline constexpr const char* kSecondProcessor = "second processor";

struct BitDifference {
  int64_t step = 0;  // from 0
  std::string text;  // such as "at step 17: the loss is 0.5, not 0.25"
};

/// The first of the losses that both hold whose bits differ. A NaN equals nothing.
std::optional<BitDifference> first_loss_difference(const std::vector<double>& got,
                                                   const std::vector<double>& want);

struct AnswerCheck {
  WitnessRecord record;
  std::string difference;  // empty if it passed
};

/// For this definition, these settings and these starting weights, on the fused path.
bool has_known_answer(const RunRecord& run, const ModelRecord& model);

/// The losses of that answer; none if there is no answer.
std::vector<double> known_losses(const RunRecord& run, const ModelRecord& model);

/// Nothing if there is no answer, or if the model failed with losses that are right as far as they
/// go. Ignores `run.models` and `model.witness`.
std::optional<AnswerCheck> hold_to_known_answer(const RunRecord& run, const ModelRecord& model);

}  // namespace lockstep::results
