#include "compare/copies.h"

#include <fmt/format.h>

#include <algorithm>

#include "compare/places.h"
#include "compare/strict.h"

namespace lockstep::compare {
namespace {

std::string resolved_path(const LoadedRun& run) {
  std::error_code ignored;
  const std::filesystem::path resolved =
      std::filesystem::weakly_canonical(run.manifest_file, ignored);
  return resolved.empty() ? run.path : resolved.string();
}

}  // namespace

std::string identity_of(const LoadedRun& run) {
  const RunRecord& record = run.record;
  // Older runs have no `run_id`, nor the Python tool's a start, but no two share all their timings.
  std::string identity = record.run_id.empty() ? record.started : record.run_id;
  if (!run.readable() || (identity.empty() && record.format_version > 0)) {
    return resolved_path(run);
  }
  identity += fmt::format(" {} {} {}", record.rank.value_or(RankRecord{}).rank,
                          record.machine.gpu_uuid, run.fault.has_value());
  for (const auto& [name, value] : setup_of(run)) {
    identity += '\n' + value;
  }
  for (const LoadedModel& model : run.models) {
    identity += fmt::format("\n{} {} {} {} {}", model.record.name, model.record.steps_per_second,
                            model.record.speed ? model.record.speed->median : 0,
                            model.fault.has_value(), bits_of(model));
  }
  return identity;
}

bool count_copies_once(Comparison& comparison, bool strict) {
  std::vector<LoadedRun>& runs = comparison.runs;
  std::vector<Group> copies =
      group_by(all_indices(runs.size()), [&](size_t run) { return identity_of(runs[run]); });
  std::ranges::sort(copies);
  for (const Group& group : copies) {
    // A baseline is often one of the runs that it is held against.
    const bool expected =
        comparison.has_baseline && group[0] == 0 && group.size() == 2 && copies.size() > 1;
    if (group.size() > 1 && !expected) {
      add_unexplained(
          comparison,
          fmt::format("{}: the same run as {}, or a copy of it. It counts once: comparing a run "
                      "with itself proves nothing",
                      places_of(runs, Group(group.begin() + 1, group.end())), runs[group[0]].path),
          strict);
    }
  }
  if (comparison.mode == Mode::kFleet) {
    std::vector<LoadedRun> distinct;
    distinct.reserve(copies.size());
    for (const Group& group : copies) {
      distinct.push_back(std::move(runs[group[0]]));
    }
    runs = std::move(distinct);
  }
  return copies.front().size() > 1;
}

}  // namespace lockstep::compare
