#include "compare/bystanders.h"

#include <algorithm>

#include "compare/places.h"
#include "compare/ranks.h"

namespace lockstep::compare {
namespace {

/// How a rank ended, from the least suspicious. Launchers signal the survivors of a dead rank.
enum class End : uint8_t { kWell, kLostOthers, kSignalled, kByItself };

End end_of(const LoadedRun& run) {
  if (!run.fault) {
    const auto own_fault = [](const LoadedModel& model) {
      return model.fault && !model.fault->excused;
    };
    return std::ranges::any_of(run.models, own_fault) ? End::kByItself : End::kWell;
  }
  const std::string cause = run.record.stop.value_or(StopRecord{}).cause;
  return cause == "lost_rank" ? End::kLostOthers
         : cause == "signal"  ? End::kSignalled
                              : End::kByItself;
}

void excuse(LoadedRun& run) {
  if (run.fault) run.fault->excused = true;
  for (LoadedModel& model : run.models) {
    if (model.fault && model.fault->cause == Cause::kMissing) model.fault->excused = true;
  }
}

}  // namespace

void excuse_stopped_ranks(Comparison& comparison) {
  std::vector<LoadedRun>& runs = comparison.runs;
  for (const Group& launch : launches_among(runs)) {
    const RunRecord& member = runs[launch[0]].record;
    if (!member.data_parallel || !member.rank) continue;
    End worst = std::ssize(launch) < member.rank->world_size ? End::kByItself : End::kWell;
    for (const size_t run : launch) worst = std::max(worst, end_of(runs[run]));
    for (const size_t run : launch) {
      if (end_of(runs[run]) < worst) excuse(runs[run]);
    }
    if (worst == End::kLostOthers) {
      comparison.notes.push_back(places_of(runs, launch) +
                                 ": the ranks lost each other while none had ended, so look at the "
                                 "network, or raise --rank-timeout");
    }
  }
}

}  // namespace lockstep::compare
