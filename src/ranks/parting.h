#pragma once

// When a rank that trains with others must end, and whose fault that is.

#include <optional>
#include <string>

#include "ranks/rank_board.h"

namespace lockstep::ranks {

/// With no progress for this long, a rank has hung whatever it was doing.
inline constexpr double kStalledSeconds = 600;

/// What its supervisor sees. No time reaches back past a suspension.
struct RankState {
  std::optional<double> waited = {};  // for the others, if it is waiting
  double busy = 0;                    // seconds since it last made progress or waited
  bool started = true;                // it has opened its device
  bool suspended = false;
  bool time_is_up = false;          // --timeout
  std::optional<Alarm> alarm = {};  // one that the work has had time to notice
};

struct Parting {
  std::string cause;  // of a `StopRecord`
  std::string event;
  bool gives_up = false;  // on an absent rank, of which the others must be told
};

/// Only a rank that runs, and makes no progress, is at fault.
std::optional<Parting> reason_to_part(const RankState& rank, double rank_timeout_seconds);

}  // namespace lockstep::ranks
