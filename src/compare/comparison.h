#pragma once

// All that `compare` concludes about one run, a pair or a fleet, as plain data for the reports.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compare/loaded_run.h"
#include "compare/setup.h"
#include "compare/speed.h"
#include "compare/verdict.h"
#include "compare/weight_distance.h"

namespace lockstep::compare {

enum class Mode : uint8_t { kScorecard, kPair, kFleet };

struct ModelOutcome {
  std::string name;
  Judgement judgement;
  std::vector<size_t> shown_runs;  // at most two, whose curves a report draws
  // Of a pair:
  std::optional<int64_t> first_step_apart;  // by more than 1e-6, relative
  std::optional<WeightDistance> weights;
  std::optional<SpeedRatio> speed;
  // Of a fleet: how many fused runs have each set of bits, the most first.
  std::vector<size_t> bit_groups;
};

/// What a result fails by: its own record, a majority, or the baseline.
enum class Blame : uint8_t { kNone, kItself, kMajority, kBaseline };

/// One model of one run of a fleet.
struct Cell {
  Judgement judgement;
  Blame blame = Blame::kNone;
};

struct JudgedRun {
  Finding finding;
  bool outlier = false;
  double memory_ratio = kNotMeasured;  // the largest of any model, over the baseline or run A
  std::string hot;                     // why its card counts as hot; empty if it does not
  // Of a fleet:
  std::vector<std::optional<Cell>> cells;  // one for each of `Comparison::models`
  std::optional<size_t> bit_group;  // runs with all the same fused bits; 0 is the largest group
  std::optional<Interval> speed;    // over that of the baseline, or a typical run on its device
  std::string slow;                 // why it counts as slow; empty if it does not
};

/// A run of several ranks, against one with fewer.
struct Scaling {
  std::string base_path, path;
  int64_t base_ranks = 0, ranks = 0;
  double speedup = kNotMeasured;     // in tokens a second
  double efficiency = kNotMeasured;  // that, over the ratio of the ranks
};

struct Comparison {
  Mode mode = Mode::kPair;
  bool has_baseline = false;  // a fleet whose first run is trusted; the rest are in order of start
  Verdict verdict = Verdict::kNotComparable;
  Cause cause = Cause::kNone;
  std::string summary;  // short, and free of text from the runs
  std::vector<LoadedRun> runs;
  std::vector<JudgedRun> run_outcomes;  // one a run
  std::vector<ModelOutcome> models;
  std::vector<Finding> findings;        // what counts against the whole, beside the models
  std::vector<std::string> not_shared;  // healthy models that only one run has
  std::vector<int64_t> missing_ranks;
  std::optional<SpeedRatio> mean_speed;
  std::optional<Gate> gate;
  std::vector<Scaling> scaling;
  std::optional<size_t> first_bad;  // with a baseline, the earliest other run that fails
  std::vector<Setting> settings;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

struct CompareOptions {
  std::optional<double> max_slowdown{};  // percent
  std::optional<double> noise{};         // percent, between processes; by default the device's
  std::string baseline{};                // the path of a trusted run
  std::vector<std::string> only{};       // the models to judge; empty for all
  bool strict = false;
};

/// Finds, reads and compares runs. Only bad usage throws; an unreadable run is a verdict.
Comparison compare_paths(const std::vector<std::string>& paths, CompareOptions options);

/// One run for a scorecard, two for a pair, any number for a fleet. A baseline comes first.
/// `unexplained` are folders among them that hold no run.
Comparison compare_runs(Mode mode, std::vector<LoadedRun> runs, const CompareOptions& options,
                        const std::vector<std::string>& unexplained = {});

}  // namespace lockstep::compare
