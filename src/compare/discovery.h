#pragma once

#include <string>
#include <vector>

namespace lockstep::compare {

struct FoundRuns {
  std::vector<std::string> paths;
  bool fleet = false;  // more than two runs, or a directory of runs
  std::vector<std::string> warnings;
};

/// The runs that command-line arguments stand for. What should be a run but is not, such as a
/// rank's folder with no manifest, is listed too, so that loading it reports why.
FoundRuns find_runs(const std::vector<std::string>& arguments);

}  // namespace lockstep::compare
