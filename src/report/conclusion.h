#pragma once

// The verdict in words that need no manual.

#include <string>
#include <string_view>

#include "report/terms.h"

namespace lockstep::report {

/// "wrong result", "hung" and so on; empty for no cause.
std::string cause_words(Cause cause);

/// For a table: the cause where that says more than the verdict, and "correct" for a run that
/// passed with no other to agree with.
std::string verdict_words(const Comparison& comparison, const Finding& finding);

/// "identical (pass)"
std::string headline(const Comparison& comparison);

/// The strongest evidence that all runs hold for a model that passed, as a JSON value; else "none".
std::string_view rests_on(const Comparison& comparison, const ModelOutcome& model);

/// One sentence that fits on a line beside the headline: what a pass rests on, or why there is
/// none.
std::string conclusion(const Comparison& comparison);

}  // namespace lockstep::report
