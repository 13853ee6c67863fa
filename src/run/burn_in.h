#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/run.h"
#include "records/manifest.h"

namespace lockstep::run {

/// Nothing unless the settings ask for one.
std::optional<BurnInRecord> requested_burn_in(const RunSettings& settings);
bool needs_another_pass(const BurnInRecord& so_far);

/// One training that every pass repeats.
struct Repetition {
  const ModelDefinition* model;
  TrainingSettings settings;
  std::optional<Item> first;  // whose bits it must give; if absent, the repetition makes its own
};

/// Each model as the first pass trained it, and each fused one on LibTorch's operators as well.
/// `resumed` says that an earlier process trained some of the first pass, perhaps without
/// LibTorch's deterministic settings.
std::vector<Repetition> repetitions_of(const std::vector<ModelDefinition>& models,
                                       const TrainingSettings& training,
                                       const std::vector<Item>& first_pass, bool resumed);

/// Empty if pass number `pass` of a model gave every bit of the first; otherwise the model's error.
std::string pass_difference(const Item& first, const Item& again, int64_t pass);

}  // namespace lockstep::run
