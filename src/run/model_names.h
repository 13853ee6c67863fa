#pragma once

#include <set>
#include <string>

namespace lockstep::run {

/// The names of one zoo. Each becomes a folder, two files under `--init` and a word of `--only`.
class ModelNames {
 public:
  /// Throws `Error`, starting with "name:", unless the name can be all of these beside the others.
  void add(const std::string& name);

 private:
  std::set<std::string> lower_case_;  // macOS's file systems ignore case
};

}  // namespace lockstep::run
