#pragma once

// A run as the comparison sees it: its records, and what is wrong with it taken alone.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compare/verdict.h"
#include "lockstep/results.h"
#include "results/diagnosis.h"

namespace lockstep::compare {

struct LoadedModel {
  ModelRecord record;
  std::optional<Finding> fault;  // its reason continues a sentence about the model: "failed: ..."
  bool checked = false;          // it passed a float64 check
  bool failed_check = false;
  bool known = false;                       // its bits are the known answer
  std::optional<int64_t> first_wrong_step;  // by the known answer or a second processor
  std::string weights_hash;                 // as recorded, or else of its file; empty with neither
  std::filesystem::path weights_file;       // empty unless the file is there and whole
};

struct LoadedRun {
  std::string path;  // as the user gave it
  std::filesystem::path manifest_file;
  RunRecord record;                 // without its models
  std::vector<LoadedModel> models;  // a model that was requested but is missing has a fault
  std::optional<Finding> fault;     // the run is unreadable or unfinished
  std::optional<double> started;    // seconds since 1970
  std::map<std::string, OperatorRecord> operators;  // the audits of all its models, merged
  results::SensorSummary sensors;                   // of a diagnosis

  bool readable() const { return !fault || fault->verdict != Verdict::kUnreadable; }
  bool on_gpu() const { return !record.device.empty() && record.device != "cpu"; }
  const LoadedModel* find(const std::string& name) const;
};

/// One model of one run.
struct Subject {
  const RunRecord& run;
  const LoadedModel& model;
};

/// Looks for faults in the records alone.
LoadedRun examine_run(std::string path, RunRecord record);

/// Adds one audit of an operator to others of it.
void merge_audit(OperatorRecord& all, const OperatorRecord& more);

/// Equal for two results exactly when their losses, final weights and probe have equal bits.
std::string bits_of(const LoadedModel& model);

/// Every model that any of the runs has, in the order first met.
std::vector<std::string> model_names(const std::vector<LoadedRun>& runs);

}  // namespace lockstep::compare
