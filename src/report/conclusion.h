#pragma once

// The verdict in words that need no manual.

#include <string>

#include "report/terms.h"

namespace lockstep::report {

/// "wrong result", "hung" and so on; empty for no cause.
std::string cause_words(Verdict verdict);

/// For a table: the cause where that says more than the verdict, and "correct" for a run that
/// passed with no other to agree with.
std::string verdict_words(const Comparison& comparison, Verdict verdict);

/// "identical (pass)"
std::string headline(const Comparison& comparison);

/// A rung of the ladder, as the reports spell it.
struct RungWords {
  const char* rests_on;
  const char* evidence;  // coarser
  const char* phrase;    // {} is "both runs" or "all 8 runs"
};

/// The strongest evidence that all runs hold for an item.
RungWords rung_of(const Comparison& comparison, const ItemColumn& column);

/// "16 models: 14 agree, 2 left out", or the same of a fleet's runs.
std::string tally(const Comparison& comparison);

/// One sentence that fits on a line beside the headline: what a pass rests on, or why there is
/// none.
std::string conclusion(const Comparison& comparison);

}  // namespace lockstep::report
