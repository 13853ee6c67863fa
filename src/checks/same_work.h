#pragma once

// Whether two items did the same work, so that their speeds or their results compare.

#include "records/manifest.h"

namespace lockstep::checks {

/// Each takes in those before it.
enum class Sameness : uint8_t {
  kShard,   // one batch costs the same
  kStep,    // so does a whole step
  kResult,  // and the same numbers should come out
};

/// The first thing that differs, in words. What one of them did not record does not count.
std::optional<std::string> different_work(const Subject& left, const Subject& right, Sameness in);

/// Equal for items that recorded the same work.
std::string work_key(const Subject& subject, Sameness in);

}  // namespace lockstep::checks
