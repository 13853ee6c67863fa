#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compare/places.h"
#include "compare/stages.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

// Where no identity tells: ranks start together, give or take their clocks and a slow file system.
constexpr double kSameLaunchSeconds = 600;

/// A launch's runs, by rank.
using RunsByRank = std::map<int64_t, size_t>;

RankRecord rank_of(const LoadedRun& run) {
  return run.manifest.rank.value_or(RankRecord{});
}

bool is_same_launch(const LoadedRun& a, const LoadedRun& b) {
  if (rank_of(a).world_size != rank_of(b).world_size) {
    return false;
  }
  if (const auto between = launches_between(a, b)) {
    return *between == 0;
  }
  const std::string job = a.manifest.launch.value_or(LaunchRecord{}).job;
  const std::string other_job = b.manifest.launch.value_or(LaunchRecord{}).job;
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
    return runs[run].folder().filename() != fmt::format("rank-{}", rank_of(runs[run]).rank);
  });
  Group left_over;
  for (const Group& neighbours :
       group_by(ranks, [&](size_t run) { return runs[run].folder().parent_path().string(); })) {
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
class HostsByRank {
 public:
  HostsByRank(const std::vector<LoadedRun>& runs, const RunsByRank& launch) {
    for (const auto& [rank, run] : launch) {
      block_ = std::max(block_, std::min(rank_of(runs[run]).local_rank, rank) + 1);
    }
    for (const auto& [rank, run] : launch) {
      const std::string& host = runs[run].manifest.machine.host;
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
  const HostsByRank layout(comparison.runs, launch);
  // One that trains with others may only have come late.
  const Culprit culprit =
      member.ranks_together() > 1 || member.manifest.job ? Culprit::kUnknown : Culprit::kMachine;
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
          {.what = {Verdict::kMissing, culprit,
                    fmt::format("{} left no results, of the {} ranks launched with {}", which, size,
                                member.path)},
           .host = layout.host_of(rank)});
    }
    if (const auto found = reported.find(fmt::format("rank-{}", rank)); found != reported.end()) {
      LoadedRun& run = comparison.runs[found->second];
      if (!run.readable() && run.folder().parent_path() == member.folder().parent_path()) {
        run.manifest.machine.host = layout.host_of(rank);  // it cannot say so itself
        run.failures[0].culprit = culprit;
      }
    }
    first = rank + 1;
  }
}

void find_ranks_without_a_card(Comparison& comparison, const RunsByRank& launch) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  const auto on_gpus = std::ranges::count_if(
      launch, [&](const auto& entry) { return runs[entry.second].manifest.on_gpu(); });
  std::map<std::string, int64_t> rank_by_card;
  for (const auto& [rank, run] : launch) {
    const Manifest& manifest = runs[run].manifest;
    if (manifest.job) continue;  // it chooses its own devices
    const std::string& card = manifest.machine.gpu_uuid;
    const int64_t first = rank_by_card.emplace(card, rank).first->second;
    std::string text;
    if (on_gpus > 0 && manifest.device == "cpu") {
      text = fmt::format("it ran on the CPU, while {} of its launch had a GPU",
                         count_of(on_gpus, "rank"));
    } else if (first != rank && !card.empty() && !manifest.share_gpus) {
      text =
          fmt::format("a card is missing: it shared that of rank {}, without --share-gpus", first);
    }
    if (!text.empty())
      comparison.findings.push_back({{Verdict::kWrongDevice, Culprit::kMachine, text}, run});
  }
}

/// How a rank ended, from the least suspicious. Launchers signal the survivors of a dead rank.
enum class End : uint8_t { kWell, kLostOthers, kSignalled, kByItself };

End end_of(const Manifest& run) {
  if (run.complete.value_or(false)) {
    const auto by_itself = [](const Item& item) {
      return item.failure && item.failure->culprit != Culprit::kAnotherRank;
    };
    return std::ranges::any_of(run.items, by_itself) ? End::kByItself : End::kWell;
  }
  const std::string cause = run.stop.value_or(StopRecord{}).cause;
  return cause == "lost_rank" ? End::kLostOthers
         : cause == "signal"  ? End::kSignalled
                              : End::kByItself;
}

/// When ranks train together, one rank's end stops them all. When they work apart, one that
/// vanished while another ended well was lost with its machine.
void place_early_ends(Comparison& comparison, const RunsByRank& launch) {
  std::vector<LoadedRun>& runs = comparison.runs;
  const int64_t together = runs[launch.begin()->second].ranks_together();
  End best = End::kByItself, worst = std::ssize(launch) < together ? End::kByItself : End::kWell;
  Group members;
  for (const auto& [rank, run] : launch) {
    members.push_back(run);
    best = std::min(best, end_of(runs[run].manifest));
    worst = std::max(worst, end_of(runs[run].manifest));
  }
  for (const size_t run : members) {
    const Manifest& manifest = runs[run].manifest;
    if (manifest.complete.value_or(false) || runs[run].failures.empty()) continue;
    Culprit& culprit = runs[run].failures[0].culprit;
    if (together > 1 && end_of(manifest) < worst) culprit = Culprit::kAnotherRank;
    if (together == 1 && !manifest.job && !manifest.stop && best == End::kWell)
      culprit = Culprit::kMachine;
  }
  if (together > 1 && worst == End::kLostOthers) {
    comparison.notes.push_back(places_of(runs, members) +
                               ": the ranks lost each other while none had ended, so look at the "
                               "network, or raise --rank-timeout");
  }
}

}  // namespace

void check_launches(Comparison& comparison) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  Group ranks =
      comparison.runs_where([](const LoadedRun& run) { return run.asked && run.manifest.rank; });
  if (comparison.layout != Layout::kFleet) {
    for (const RunsByRank& launch : sort_into_launches(runs, ranks))
      find_ranks_without_a_card(comparison, launch);
    // `compare job/rank-*` names only the ranks that survived, and two of them make no fleet.
    if (!ranks.empty() && rank_of(runs[ranks[0]]).world_size > std::ssize(runs)) {
      comparison.warnings.push_back(fmt::format(
          "{} is one of {} ranks, and this verdict does not cover them all. To find ranks that "
          "failed or are missing, compare the directory above it",
          runs[ranks[0]].path, rank_of(runs[ranks[0]]).world_size));
    }
    return;
  }
  std::map<std::string, size_t> reported;
  for (const size_t run : left_over_ranks(runs, ranks)) {
    comparison.findings.push_back(
        {.what = {Verdict::kNotComparable, Culprit::kUnknown,
                  "it is left over from an earlier launch than the ranks beside it"},
         .run = run,
         .advice = "Find out why this rank did not start, or remove its folder."});
    reported.emplace(runs[run].folder().filename(), run);
    std::erase(ranks, run);
  }
  for (const size_t run : comparison.runs_where(
           [](const LoadedRun& each) { return each.asked && !each.readable(); })) {
    reported.emplace(runs[run].folder().filename(), run);
  }
  for (const RunsByRank& launch : sort_into_launches(runs, ranks)) {
    find_missing_ranks(comparison, launch, reported);
    find_ranks_without_a_card(comparison, launch);
    place_early_ends(comparison, launch);
  }
}

}  // namespace lockstep::compare
