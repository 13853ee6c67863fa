#pragma once

// The findings, as whoever must drain a node or return a card reads them.

#include <string>
#include <vector>

#include "report/terms.h"

namespace lockstep::report {

/// The findings of one kind on one host.
struct Action {
  Verdict verdict;  // a pass, if it only names the card
  Culprit culprit;
  std::string host;                     // empty if it is not known
  std::vector<std::string> paths = {};  // of its runs
  std::vector<std::string> gpu_uuids = {};
  std::string where = {};  // its runs and cards in full
  std::string finding = {};
  std::string figure = {};
  std::string advice = {};
};

/// The gravest first.
std::vector<Action> actions_of(const Comparison& comparison);

/// "wrong result", or "watch" for one that fails nothing.
std::string label_of(Verdict verdict);

/// On one line, without its host and its advice.
std::string sentence_of(const Action& action);

/// One for each host that is at fault, the gravest first. Its `finding` has all of its sentences.
std::vector<Action> bad_machines(const Comparison& comparison);

std::string host_of(const Comparison& comparison, const Finding& finding);
/// A finding's text and figure, after its place.
std::string finding_text(const Comparison& comparison, const Finding& finding);

}  // namespace lockstep::report
