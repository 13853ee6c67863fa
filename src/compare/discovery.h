#pragma once

#include <string>
#include <vector>

namespace lockstep::compare {

struct FoundRuns {
  std::vector<std::string> paths = {};
  bool fleet = false;                         // more than two runs, or a directory of runs
  bool has_baseline = false;                  // the first path
  std::vector<std::string> unexplained = {};  // folders among the runs that hold none
};

/// The runs that command-line arguments stand for. What should be a run but is not, such as a
/// rank's folder with no manifest, is listed too, so that loading it reports why.
/// The baseline is `baseline`, or if that is empty a run that only directories of runs follow.
FoundRuns find_runs(std::vector<std::string> arguments, const std::string& baseline);

}  // namespace lockstep::compare
