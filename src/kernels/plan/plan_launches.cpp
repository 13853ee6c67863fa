#include <algorithm>
#include <array>
#include <utility>

#include "kernels/plan/schedule.h"
#include "kernels/tile.h"

namespace lockstep::kernels {
namespace {

int round_up(int value, int multiple) {
  return ceil_div(value, multiple) * multiple;
}

int tile_rows_for(const RowSpace& space, int granule, const Tiling& tiling) {
  if (tiling.whole_chunks) return round_up(space.chunk_rows(), granule);
  // One tile for each team, while tiles stay small enough for shared memory.
  constexpr int kMostRows = 32;
  const int granules = ceil_div(ceil_div(space.rows(), granule), tiling.teams);
  return granule * std::clamp(granules, 1, std::max(1, kMostRows / granule));
}

/// Merges consecutive stages of `kLayers` into jobs, one launch each.
class LayerMerger {
 public:
  LayerMerger(std::vector<PlannedLaunch>& launches, const Tiling& tiling)
      : launches_(launches), tiling_(tiling) {}

  /// Whether a sum over rows can run in the tiles that have just made them.
  bool takes_sum(const Placement& sum) const {
    return tiling_.whole_chunks && sum.space == space_ && sum.granule % space_.length == 0;
  }

  void add(int index, const StageNeeds& stage, int granule) {
    const Placement& needs = stage.placement;
    // Tiles that hold whole lines serve any other granule as well.
    const bool joins = !launches_.empty() && !needs.barrier && needs.space == space_ &&
                       std::cmp_less(launches_.back().jobs[0].stages.size(), tiling_.most_stages);
    if (!joins) {
      launches_.push_back({stage.part, stage.label, {Job{{}, needs.space.rows(), 0}}, 0});
      space_ = needs.space;
      granule_ = 1;
    }
    granule_ = std::max(granule_, granule);
    Job& job = launches_.back().jobs[0];
    job.stages.push_back(index);
    job.tile_rows = tile_rows_for(space_, granule_, tiling_);
  }

 private:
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
  constexpr std::array kLabels{"prepare",    "",     "sum rows", "sum chunks",
                               "parameters", "norm", "update"};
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
      if (launches.empty() || needs.barrier) launches.push_back({part, kLabels[section], {}, 0});
      launches.back().jobs.push_back({{index}, needs.space.rows(), needs.granule, needs.parts});
    }
  }
  std::vector<PlannedLaunch> all;
  for (const auto& launches : sections) all.insert(all.end(), launches.begin(), launches.end());
  return all;
}

}  // namespace lockstep::kernels
