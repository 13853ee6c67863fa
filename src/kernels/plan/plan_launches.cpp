#include <algorithm>
#include <array>
#include <utility>

#include "core/round_up.h"
#include "kernels/plan/schedule.h"
#include "kernels/tile.h"

namespace lockstep::kernels {
namespace {

int tile_rows_for(const RowSpace& space, int granule, Kernel kernel, const Tiling& tiling) {
  if (runs_alone(kernel)) return granule;
  if (tiling.whole_chunks) return round_up(space.chunk_rows(), granule);
  // One tile for each team, while tiles stay small enough for shared memory. More wide teams run at
  // once, and their rows are longer.
  const int most_rows = kernel == Kernel::kNarrow ? 32 : 16;
  const int teams = tiling.teams * teams_at_once(kernel) / teams_at_once(Kernel::kNarrow);
  const int granules = ceil_div(ceil_div(space.rows(), granule), teams);
  return granule * std::clamp(granules, 1, std::max(1, most_rows / granule));
}

/// Merges consecutive stages of `kLayers` into jobs, one launch each.
class LayerMerger {
 public:
  LayerMerger(std::vector<PlannedLaunch>& launches, const Tiling& tiling)
      : launches_(launches), tiling_(tiling) {}

  /// Whether a sum over rows can run in the tiles that have just made them.
  bool takes_sum(const Placement& sum) const {
    return tiling_.whole_chunks && can_join(sum) && sum.granule % space_.length == 0;
  }

  void add(int index, const StageNeeds& stage, int granule) {
    const Placement& needs = stage.placement;
    if (!can_join(needs)) {
      launches_.push_back(
          {stage.part, stage.label, {Job{{}, needs.space.rows(), 0, needs.parts}}, needs.kernel});
      space_ = needs.space;
      granule_ = 1;
    }
    // Tiles that hold whole lines serve any other granule as well.
    granule_ = std::max(granule_, granule);
    Job& job = launches_.back().jobs[0];
    job.stages.push_back(index);
    job.tile_rows = tile_rows_for(space_, granule_, needs.kernel, tiling_);
  }

 private:
  bool can_join(const Placement& needs) const {
    return !launches_.empty() && !needs.barrier && needs.space == space_ &&
           needs.kernel == launches_.back().kernel && chains_stages(needs.kernel) &&
           std::cmp_less(launches_.back().jobs[0].stages.size(), tiling_.most_stages);
  }

  std::vector<PlannedLaunch>& launches_;
  Tiling tiling_;
  RowSpace space_;
  int granule_ = 1;
};

}  // namespace

int RowSpace::chunk_rows() const {
  // A multiple of 16 chunks shares out evenly among threads; 192 rows stay in a core's cache. The
  // cap bounds the memory of the partial sums.
  const int wanted = std::min(16 * ceil_div(rows(), 16 * 192), 128);
  const int size = ceil_div(rows(), wanted);
  return length <= std::max(size, 96) ? round_up(size, length) : round_up(size, kLanes);
}

std::vector<PlannedLaunch> plan_launches(const std::vector<StageNeeds>& stages,
                                         const Tiling& tiling) {
  constexpr std::array kLabels{"prepare",    "",           "sum rows", "sum runs",
                               "sum chunks", "parameters", "norm",     "update"};
  std::array<std::vector<PlannedLaunch>, kLabels.size()> sections;
  LayerMerger layers(sections[static_cast<int>(Section::kLayers)], tiling);
  for (int index = 0; std::cmp_less(index, stages.size()); ++index) {
    const Placement& needs = stages[index].placement;
    if (needs.section == Section::kLayers) {
      layers.add(index, stages[index], needs.granule);
    } else if (needs.section == Section::kRowSums && layers.takes_sum(needs)) {
      layers.add(index, stages[index], needs.space.length);
    } else {
      const int section = static_cast<int>(needs.section);
      const Part part = needs.section == Section::kPrepare ? Part::kForward
                        : needs.section < Section::kNorm   ? Part::kBackward
                                                           : Part::kUpdate;
      auto& launches = sections[section];
      const auto same = std::find_if(launches.rbegin(), launches.rend(), [&](const auto& launch) {
        return launch.kernel == needs.kernel;
      });
      std::vector<Job>& jobs =
          same == launches.rend() || needs.barrier
              ? launches.emplace_back(PlannedLaunch{part, kLabels[section], {}, needs.kernel}).jobs
              : same->jobs;
      // Tiles that take all the chunks go first, so that the short ones fill the end.
      const bool is_long = is_outer_sum(needs.kernel) && needs.granule == needs.space.rows();
      jobs.insert(is_long ? jobs.begin() : jobs.end(),
                  {{index}, needs.space.rows(), needs.granule, needs.parts});
    }
  }
  std::vector<PlannedLaunch> all;
  for (const auto& launches : sections) all.insert(all.end(), launches.begin(), launches.end());
  return all;
}

}  // namespace lockstep::kernels
