#pragma once

// What is particular to the runs of `diagnose`. Each probe carries its own oracle, so it is judged
// alone, and only its rate is compared between runs.

#include <optional>
#include <string>

#include "compare/comparison.h"

namespace lockstep::compare {

/// Why a probe's record is no pass. The reason continues a sentence about it.
std::optional<Finding> probe_fault(const ModelRecord& model);

/// False for a probe whose rate the host sets, which says nothing of the device's speed.
inline bool should_be_timed(const ModelRecord& model) {
  return !model.probe || model.speed;
}

/// Whether there are probes to show, and no trained models.
bool holds_only_diagnoses(const Comparison& comparison);

/// "probe" or "model".
const char* row_noun(const Comparison& comparison);

/// Sets `hot` for each card that slowed its clocks for heat, or ran far hotter than its kind.
void find_hot_cards(Comparison& comparison);

}  // namespace lockstep::compare
