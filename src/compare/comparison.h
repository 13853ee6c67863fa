#pragma once

// All that `compare` concludes, as plain data for the reports: a table of runs by items, and a list
// of findings.

#include "checks/ruling.h"
#include "compare/loaded_run.h"
#include "compare/setup.h"
#include "compare/speed.h"
#include "compare/weight_distance.h"
#include "core/grouping.h"

namespace lockstep::compare {

/// How the table is shown. It has no say in how a cell is judged.
enum class Layout : uint8_t { kScorecard, kPair, kFleet };

/// Something that an operator should know of. One whose verdict is a pass only names a card.
struct Finding {
  enum class Topic : uint8_t { kOther, kCells, kSlow, kHot };

  Failure what;
  std::optional<size_t> run = {};  // that it counts against, if any
  std::vector<std::string> items = {};
  std::string figure = {};  // such as "382 TFLOP/s; its kind has 642"
  std::string advice = {};  // where the verdict and the culprit do not tell what to do
  Topic topic = Topic::kOther;
  std::string host = {};  // without a run, the machine that it is about, if known
  std::string card = {};  // its UUID
};

/// Its message, with its items.
std::string text_of(const Finding& finding);

/// One item of one run.
struct Cell : checks::Ruling {
  std::optional<Culprit> blamed = {};  // if it failed, and this run is the one that stands out
};

/// What is concluded of one run.
struct RunRow {
  std::vector<std::optional<Cell>> cells;  // one for each column
  std::optional<size_t> baseline;          // the trusted run that it is held to
  Verdict verdict = Verdict::kNotComparable;
  std::optional<Culprit> culprit;
  std::string reason;
  bool outlier = false;                // a failure is its own
  std::set<Finding::Topic> topics;     // of all findings against it
  std::optional<size_t> bit_group;     // runs with all the same fused bits; 0 is the largest group
  std::optional<Interval> speed;       // over that of its baseline, or of a typical run of its kind
  double memory_ratio = kNotMeasured;  // the largest of any item, over its baseline's or run A's
};

/// What is concluded of one item.
struct ItemColumn {
  std::string name;
  Cell gravest = {};
  Group shown_runs = {};                // at most two, whose curves a report draws
  std::vector<size_t> bit_groups = {};  // how many fused runs have each set of bits, the most first
  double speed_over_baseline = kNotMeasured;  // of the slowest run
  // Of a pair:
  std::optional<int64_t> first_step_apart = {};  // by more than 1e-6, relative
  std::optional<WeightDistance> weights = {};
  std::optional<SpeedRatio> speed = {};
};

/// A run of several ranks, against one with fewer.
struct Scaling {
  std::string base_path, path;
  int64_t base_ranks = 0, ranks = 0;
  double speedup = kNotMeasured;     // in tokens a second
  double efficiency = kNotMeasured;  // that, over the ratio of the ranks
};

struct CompareOptions {
  std::optional<double> max_slowdown{};  // percent
  std::optional<double> noise{};         // percent, between processes; by default the device's
  std::string baseline{};                // the path of a trusted run, or of a folder of them
  std::vector<std::string> only{};       // the items to judge; empty for all
  bool strict = false;
};

struct Comparison {
  Layout layout = Layout::kScorecard;
  CompareOptions options;
  const RunKind* kind = &kTrainingKind;  // of most runs
  std::vector<LoadedRun> runs;  // those of a baseline first, and then the rest by their start
  std::vector<RunRow> rows;     // one a run
  std::vector<ItemColumn> columns;
  std::vector<Finding> findings;
  Verdict verdict = Verdict::kNotComparable;
  std::optional<Culprit> culprit;

  std::vector<std::string> not_shared;  // healthy items that only one run has
  std::vector<int64_t> missing_ranks;
  std::optional<SpeedRatio> mean_speed;  // of a pair
  std::optional<Gate> gate;
  std::vector<Scaling> scaling;
  std::optional<size_t> first_bad;  // with a baseline, the earliest other run that fails
  std::vector<Setting> settings;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  bool has_baseline() const { return !options.baseline.empty(); }
  Group runs_where(const std::function<bool(const LoadedRun&)>& keep) const {
    return indices_where(runs.size(), [&](size_t run) { return keep(runs[run]); });
  }
};

/// Finds, reads and compares runs. Only bad usage throws; an unreadable run is a verdict.
Comparison compare_paths(const std::vector<std::string>& paths, CompareOptions options);

/// The trusted runs come first. `unexplained` are folders among them that hold no run.
Comparison compare_runs(Layout layout, std::vector<LoadedRun> runs, const CompareOptions& options,
                        const std::vector<std::string>& unexplained = {});

/// Adds a failure of `compare` itself, so that no report of it reads as a pass.
void add_own_failure(Comparison& comparison, const std::string& message);

}  // namespace lockstep::compare
