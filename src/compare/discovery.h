#pragma once

#include <string>
#include <vector>

namespace lockstep::compare {

struct FoundRuns {
  std::vector<std::string> paths = {};
  bool fleet = false;                         // they were found below a directory
  std::vector<std::string> unexplained = {};  // folders among them that hold no run
};

/// The runs that one argument stands for. What should be a run but is not, such as a rank's folder
/// with no manifest, is listed too, so that loading it reports why.
FoundRuns find_runs(const std::string& argument);

}  // namespace lockstep::compare
