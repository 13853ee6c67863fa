#pragma once

#include <cstdint>

#include "core/round_up.h"

namespace lockstep::engine {

/// A rank's slice of a flat gradient is a multiple of this many floats.
inline constexpr int kSliceUnit = 256;

/// The length of `FlatBuffers::gradient`: these floats, then zeros, then the loss.
inline int64_t sliced_size(int64_t floats, int slices) {
  return round_up(floats + 1, int64_t{slices} * kSliceUnit);
}

}  // namespace lockstep::engine
