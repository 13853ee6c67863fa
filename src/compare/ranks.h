#pragma once

#include "compare/comparison.h"
#include "compare/grouping.h"

namespace lockstep::compare {

/// Sorts the runs from `first_run` on into launches. Adds a finding for each rank that is left over
/// from an earlier launch or that found no GPU where others did, and for ranks that left no run.
void check_launches(Comparison& comparison, size_t first_run);

/// The ranks of each launch.
std::vector<Group> launches_among(const std::vector<LoadedRun>& runs);

/// How many ranks trained this run's models: 1, unless it is data-parallel.
int64_t ranks_together(const RunRecord& run);

/// The ranks of each data-parallel run among `members`, and each other run alone.
std::vector<Group> trainings_among(const std::vector<LoadedRun>& runs, const Group& members);

}  // namespace lockstep::compare
