#pragma once

// The result directory of a job's audit. It changes nothing in the process, which is the user's.

#include <c10/core/Device.h>

#include <map>
#include <memory>

#include "device/nvml.h"
#include "results/run_directory.h"

namespace lockstep::run {

/// Every failure throws `Error`.
class JobRecording {
 public:
  /// Takes this rank's directory, and writes a manifest that says that it is unfinished.
  JobRecording(const std::filesystem::path& out, const std::string& program);

  const Manifest& record() const { return record_; }
  /// Of the steps that have ended.
  const AuditRecord& audit() const { return audit_; }

  /// Saves a step's audit so far, and its scripts. The run is complete once a step has `ended`,
  /// however long the job goes on.
  void save(const AuditRecord& step, const std::map<std::string, std::string>& files,
            c10::Device device, bool ended);
  /// For a job that ended before any audited step did.
  void stop(const std::string& cause, const std::string& why);

  /// Lets go of the directory, and waits for the other ranks that it can see to let go of theirs.
  void wait_for_other_ranks(double most_seconds);

 private:
  std::filesystem::path out_;
  std::optional<Launch> launch_;
  std::optional<results::RunDirectory> directory_;
  Manifest record_;
  AuditRecord audit_;
  std::set<std::string> saved_files_;
  std::unique_ptr<Nvml> nvml_;
};

}  // namespace lockstep::run
