#include "compare/ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compare/grouping.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

// Where no identity tells: ranks start together, give or take their clocks and a slow file system.
constexpr double kSameLaunchSeconds = 600;

/// A launch's runs, by rank.
using RunsByRank = std::map<int64_t, size_t>;

RankRecord rank_of(const LoadedRun& run) {
  return run.record.rank.value_or(RankRecord{});
}

std::filesystem::path folder_of(const LoadedRun& run) {
  return run.manifest_file.parent_path();
}

/// How many launches into one directory `a` came after `b`; nothing unless they shared a directory.
std::optional<int64_t> launches_between(const LoadedRun& a, const LoadedRun& b) {
  const auto& first = a.record.launch;
  const auto& second = b.record.launch;
  if (!first || !second || first->series != second->series) {
    return std::nullopt;
  }
  return first->number - second->number;
}

bool is_same_launch(const LoadedRun& a, const LoadedRun& b) {
  if (rank_of(a).world_size != rank_of(b).world_size) {
    return false;
  }
  if (const auto between = launches_between(a, b)) {
    return *between == 0;
  }
  const std::string job = a.record.launch.value_or(LaunchRecord{}).job;
  const std::string other_job = b.record.launch.value_or(LaunchRecord{}).job;
  if (!job.empty() && !other_job.empty()) {
    return job == other_job;
  }
  return !a.started || !b.started || std::abs(*a.started - *b.started) <= kSameLaunchSeconds;
}

bool is_later(const LoadedRun& a, const LoadedRun& b) {
  const auto between = launches_between(a, b);
  return between ? *between > 0 : a.started > b.started;
}

/// A rank that dies before it starts, or that a smaller launch lacks, leaves its folder as it was.
Group left_over_ranks(const std::vector<LoadedRun>& runs, Group ranks) {
  std::erase_if(ranks, [&](size_t run) {
    return folder_of(runs[run]).filename() != fmt::format("rank-{}", rank_of(runs[run]).rank);
  });
  Group left_over;
  for (const Group& neighbours :
       group_by(ranks, [&](size_t run) { return folder_of(runs[run]).parent_path().string(); })) {
    const size_t latest = *std::ranges::min_element(
        neighbours, [&](size_t a, size_t b) { return is_later(runs[a], runs[b]); });
    std::ranges::copy_if(neighbours, std::back_inserter(left_over),
                         [&](size_t run) { return !is_same_launch(runs[run], runs[latest]); });
  }
  return left_over;
}

/// Several launches may be given together, and one may be spread over several folders.
std::vector<RunsByRank> sort_into_launches(const std::vector<LoadedRun>& runs, const Group& ranks) {
  std::vector<RunsByRank> launches;
  for (const size_t run : ranks) {
    const int64_t rank = rank_of(runs[run]).rank;
    const auto own =
        std::find_if(launches.rbegin(), launches.rend(), [&](const RunsByRank& launch) {
          return !launch.contains(rank) && is_same_launch(runs[launch.begin()->second], runs[run]);
        });
    (own == launches.rend() ? launches.emplace_back() : *own).emplace(rank, run);
  }
  return launches;
}

/// The host of each rank, present or not, where every host was given one block of ranks.
class Layout {
 public:
  Layout(const std::vector<LoadedRun>& runs, const RunsByRank& launch) {
    for (const auto& [rank, run] : launch) {
      block_ = std::max(block_, std::min(rank_of(runs[run]).local_rank, rank) + 1);
    }
    for (const auto& [rank, run] : launch) {
      const std::string& host = runs[run].record.machine.host;
      if (rank_of(runs[run]).local_rank != rank % block_ ||
          hosts_.try_emplace(rank / block_, host).first->second != host) {
        hosts_.clear();
        return;
      }
    }
  }

  /// Empty if that is not known.
  std::string host_of(int64_t rank) const {
    const auto found = hosts_.find(rank / block_);
    return found == hosts_.end() ? "" : found->second;
  }

 private:
  int64_t block_ = 1;
  std::map<int64_t, std::string> hosts_;  // by block
};

/// One finding for each stretch of ranks on one host. `reported` are runs that have a finding of
/// their own, by the names of their folders.
void find_missing_ranks(Comparison& comparison, const RunsByRank& launch,
                        const std::map<std::string, size_t>& reported) {
  const LoadedRun& member = comparison.runs[launch.begin()->second];
  const int64_t size = rank_of(member).world_size;
  const Layout layout(comparison.runs, launch);
  const auto is_missing = [&](int64_t rank) {
    return rank < size && !launch.contains(rank) &&
           !reported.contains(fmt::format("rank-{}", rank));
  };
  for (int64_t rank = 0, first = 0; rank < size; ++rank) {
    if (is_missing(rank)) {
      comparison.missing_ranks.push_back(rank);
      if (is_missing(rank + 1) && layout.host_of(rank + 1) == layout.host_of(rank)) {
        continue;
      }
      const std::string which = first == rank ? fmt::format("rank {}", rank)
                                              : fmt::format("rank {} to rank {}", first, rank);
      comparison.findings.push_back(
          {.verdict = Verdict::kDiffer,
           .reason = fmt::format("{} left no results, of the {} ranks launched with {}", which,
                                 size, member.path),
           .cause = Cause::kMissing,
           .host = layout.host_of(rank)});
    }
    if (const auto found = reported.find(fmt::format("rank-{}", rank)); found != reported.end()) {
      LoadedRun& run = comparison.runs[found->second];
      if (!run.readable() && folder_of(run).parent_path() == folder_of(member).parent_path()) {
        run.record.machine.host = layout.host_of(rank);  // it cannot say so itself
      }
    }
    first = rank + 1;
  }
}

void find_ranks_without_gpu(Comparison& comparison, const RunsByRank& launch) {
  const auto on_gpus = std::ranges::count_if(
      launch, [&](const auto& entry) { return comparison.runs[entry.second].on_gpu(); });
  for (const auto& [rank, run] : launch) {
    if (on_gpus > 0 && comparison.runs[run].record.device == "cpu") {
      comparison.findings.push_back(
          {Verdict::kDiffer,
           fmt::format("it ran on the CPU, while {} of its launch had a GPU",
                       count_of(on_gpus, "rank")),
           Cause::kWrongDevice, run});
    }
  }
}

}  // namespace

std::vector<Group> launches_among(const std::vector<LoadedRun>& runs) {
  const Group ranks =
      indices_where(runs.size(), [&](size_t run) { return runs[run].record.rank.has_value(); });
  std::vector<Group> launches;
  for (const RunsByRank& launch : sort_into_launches(runs, ranks)) {
    Group& members = launches.emplace_back();
    for (const auto& [rank, run] : launch) members.push_back(run);
  }
  return launches;
}

int64_t ranks_together(const RunRecord& run) {
  return run.data_parallel && run.rank ? run.rank->world_size : 1;
}

std::vector<Group> trainings_among(const std::vector<LoadedRun>& runs, const Group& members) {
  return group_by(members, [&](size_t run) {
    const auto& together = runs[run].record.data_parallel;
    return together && !together->id.empty() ? "id " + together->id : std::to_string(run);
  });
}

void check_launches(Comparison& comparison, size_t first_run) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  Group ranks = indices_where(
      runs.size(), [&](size_t run) { return run >= first_run && runs[run].record.rank; });
  std::map<std::string, size_t> reported;
  for (const size_t run : left_over_ranks(runs, ranks)) {
    comparison.findings.push_back(
        {.reason = "it is left over from an earlier launch than the ranks beside it", .run = run});
    reported.emplace(folder_of(runs[run]).filename(), run);
    std::erase(ranks, run);
  }
  for (const size_t run :
       indices_where(runs.size(), [&](size_t i) { return !runs[i].readable(); })) {
    reported.emplace(folder_of(runs[run]).filename(), run);
  }
  for (const RunsByRank& launch : sort_into_launches(runs, ranks)) {
    find_missing_ranks(comparison, launch, reported);
    find_ranks_without_gpu(comparison, launch);
  }
}

}  // namespace lockstep::compare
