#pragma once

// The bounds on a run's settings, for the flags and for callers of the library alike.

#include <cstdint>

namespace lockstep::engine {

inline constexpr int kMostSteps = 1'000'000;
inline constexpr int kMostShards = 1 << 16;
inline constexpr int kMostPositions = 1 << 24;        // batch × t_len × cells
inline constexpr uint32_t kLargestSeed = 0xFFFFFFFD;  // the probe's stream is seed + 2

}  // namespace lockstep::engine
