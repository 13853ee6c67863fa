#include "compare/ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "core/text.h"

namespace lockstep::compare {
namespace {

// Ranks of one launch start together, give or take their clocks and a slow file system.
constexpr double kSameLaunchSeconds = 600;

std::optional<std::time_t> parse_utc(const std::string& iso_8601) {
  std::tm time = {};
  if (::strptime(iso_8601.c_str(), "%Y-%m-%dT%H:%M:%S", &time) == nullptr) {
    return std::nullopt;
  }
  return ::timegm(&time);
}

/// The folder that holds a rank's directory.
std::filesystem::path launch_folder(const LoadedRun& run) {
  return run.manifest_file.parent_path().parent_path();
}

/// A rank that dies before it starts leaves its directory as the launch before left it.
void find_stale_ranks(Comparison& comparison) {
  std::map<std::filesystem::path, std::time_t> latest;
  for (const LoadedRun& run : comparison.runs) {
    if (run.record.rank) {
      std::time_t& time = latest[launch_folder(run)];
      time = std::max(time, parse_utc(run.record.started).value_or(0));
    }
  }
  std::vector<std::string> stale;
  for (const LoadedRun& run : comparison.runs) {
    const auto started = parse_utc(run.record.started);
    if (run.record.rank && started &&
        std::difftime(latest[launch_folder(run)], *started) > kSameLaunchSeconds) {
      stale.push_back(run.path);
    }
  }
  if (!stale.empty()) {
    comparison.findings.push_back(
        {Verdict::kNotComparable,
         join(stale, ", ", 10) +
             ": started long before the other ranks, so it is left over from an earlier launch, or "
             "a clock is wrong"});
  }
}

/// Whether a run that is reported as unreadable is in this rank's folder.
bool is_unreadable_rank(const std::vector<const LoadedRun*>& unreadable, int64_t rank) {
  const std::string folder = fmt::format("rank-{}", rank);
  return std::any_of(unreadable.begin(), unreadable.end(), [&](const LoadedRun* run) {
    return run->manifest_file.parent_path().filename() == folder;
  });
}

}  // namespace

void find_missing_ranks(Comparison& comparison) {
  std::map<int64_t, std::map<int64_t, size_t>> runs_by_world_and_rank;
  std::vector<const LoadedRun*> unreadable;
  for (const LoadedRun& run : comparison.runs) {
    if (run.record.rank) {
      ++runs_by_world_and_rank[run.record.rank->world_size][run.record.rank->rank];
    } else if (!run.readable()) {
      unreadable.push_back(&run);
    }
  }
  for (const auto& [world_size, runs_by_rank] : runs_by_world_and_rank) {
    size_t launches = 0;  // several launches of one size may be given together
    for (const auto& [rank, count] : runs_by_rank) {
      launches = std::max(launches, count);
    }
    std::vector<std::string> missing;
    for (int64_t rank = 0; rank < world_size; ++rank) {
      const auto found = runs_by_rank.find(rank);
      if ((found == runs_by_rank.end() || found->second < launches) &&
          !is_unreadable_rank(unreadable, rank)) {
        comparison.missing_ranks.push_back(rank);
        missing.push_back(fmt::format("rank {}", rank));
      }
    }
    if (!missing.empty()) {
      comparison.findings.push_back(
          {Verdict::kDiffer, fmt::format("missing from a launch of {} ranks: {}", world_size,
                                         join(missing, ", ", 100))});
    }
  }
  find_stale_ranks(comparison);
}

}  // namespace lockstep::compare
