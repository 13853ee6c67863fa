#pragma once

// What is wrong with each machine, for whoever must drain it or return a card.

#include <string>
#include <vector>

#include "report/terms.h"

namespace lockstep::report {

struct BadMachine {
  std::string host;  // empty if it is not known
  Finding gravest;
  std::vector<std::string> gpu_uuids;
  std::vector<std::string> paths;  // of its failing runs
  std::string text;                // all of its findings, each with its run and card
};

/// One entry for each host that has a failing run or a finding, the gravest first. Runs whose host
/// is not known are grouped by their reason.
std::vector<BadMachine> bad_machines(const Comparison& comparison);

/// A finding's reason, after its run's path where it has one.
std::string finding_text(const Comparison& comparison, const Finding& finding);

}  // namespace lockstep::report
