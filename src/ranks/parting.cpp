#include "ranks/parting.h"

#include <fmt/format.h>

namespace lockstep::ranks {

std::optional<Parting> reason_to_part(const RankState& rank, double rank_timeout_seconds) {
  // When the time is up, a rank that has not moved for this long was held up, or holds up others.
  constexpr double kLongSeconds = 2;
  const double limit = rank.time_is_up ? kLongSeconds : rank_timeout_seconds;
  if (rank.waited > limit) {
    return Parting{"lost_rank",
                   fmt::format("gave up on the other ranks after {:.1f} s", *rank.waited), true};
  }
  if (!rank.alarm && !rank.time_is_up) return std::nullopt;
  if (rank.suspended) return Parting{"lost_rank", "was suspended"};
  if (rank.alarm == Alarm::kRankEnded || (rank.alarm && rank.waited)) {
    return Parting{"lost_rank", "lost the other ranks"};
  }
  if (rank.busy <= limit) {
    if (rank.time_is_up) return Parting{"request", "was still at work when its --timeout ended it"};
    return std::nullopt;  // it will come to wait for them, or prove to be hung
  }
  if (!rank.started && rank.busy < kStalledSeconds) return Parting{"lost_rank", "came too late"};
  return Parting{"timeout",
                 rank.time_is_up ? "timed out" : "kept the other ranks waiting until they gave up"};
}

}  // namespace lockstep::ranks
