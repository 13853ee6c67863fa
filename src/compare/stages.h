#pragma once

// The stages of a comparison, in their order. Each adds findings, and only `conclude` decides.

#include "compare/comparison.h"

namespace lockstep::compare {

// roster.cpp: which runs there are, and should be.

/// Equal for one run under two names and for its unchanged copies, which are no evidence for each
/// other. A copy whose results, settings or timings have changed is judged like any other run.
std::string identity_of(const LoadedRun& run);
/// A copy that counted twice could make a majority, so a fleet keeps only the first.
void count_copies_once(Comparison& comparison);
/// Gives each run its own past, or else one of its kind, and finds the accepted cards that are
/// absent.
void match_baselines(Comparison& comparison);
void find_stale_runs(Comparison& comparison);

// launches.cpp: ranks that are missing, left over, without a card, or stopped by another.
void check_launches(Comparison& comparison);

// table.cpp
void judge_items(Comparison& comparison);

// jobs.cpp: whether a job's wrong call is its machine's fault, by what the other runs saw.
void place_wrong_calls(Comparison& comparison);

// pair.cpp: the figures that only a pair has.
void measure_pair(Comparison& comparison);

// gaps.cpp: what a run has not shown.

/// Evidence that is weak but honest fails only under `--strict`. Returns whether it has.
bool fail_if_strict(Comparison& comparison, Finding finding);
void find_gaps(Comparison& comparison);

// cards.cpp: lost, hot and failing cards, earlier failures, and the use of memory.
void check_cards(Comparison& comparison);

// slow_runs.cpp
void find_slow_runs(Comparison& comparison);

// scaling.cpp: where the time of data-parallel runs goes.
void assess_scaling(Comparison& comparison);

// conclude.cpp
void list_failures(Comparison& comparison);
void conclude(Comparison& comparison);

}  // namespace lockstep::compare
