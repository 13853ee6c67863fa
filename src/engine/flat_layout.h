#pragma once

#include <cstdint>

namespace lockstep::engine {

/// A rank's slice of a flat gradient is a multiple of this many floats.
inline constexpr int kSliceUnit = 256;

inline int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// The length of `FlatBuffers::gradient`: these floats, then zeros, then the loss.
inline int64_t sliced_size(int64_t floats, int slices) {
  return round_up(floats + 1, int64_t{slices} * kSliceUnit);
}

}  // namespace lockstep::engine
