#pragma once

// Shuffles that turn rows into columns, four by four, in registers of any width.

#include <cstddef>
#include <utility>

#include "kernels/math/portable.h"

namespace lockstep::kernels::cpu {

template <class Half, size_t... kLane>
LOCKSTEP_INLINE auto join(Half low, Half high, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, kLane...);
}

/// A register of `kWidth` floats. Lanes 4i to 4i + 3 are the floats at address(first + 4i).
template <int kWidth, class F>
LOCKSTEP_INLINE auto load_quads(F address, int first) {
  if constexpr (kWidth == 4) {
    float __attribute__((vector_size(16))) quad;
    __builtin_memcpy(&quad, address(first), sizeof quad);
    return quad;
  } else {
    return join(load_quads<kWidth / 2>(address, first),
                load_quads<kWidth / 2>(address, first + kWidth / 2),
                std::make_index_sequence<kWidth>{});
  }
}

/// In each quad: a's and b's lanes by turns, from the quad's lane `kFirst` on.
template <int kFirst, class Native, size_t... kLane>
LOCKSTEP_INLINE Native interleave(Native a, Native b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, (kLane / 4 * 4 + kFirst + kLane % 4 / 2 + kLane % 2 * sizeof...(kLane))...);
}

/// Transposes the 4 × 4 floats at each quad's place.
template <class Native>
LOCKSTEP_INLINE void transpose_quads(Native (&x)[4]) {
  constexpr std::make_index_sequence<sizeof(Native) / sizeof(float)> kAll;
  LOCKSTEP_UNROLL
  for (int round = 0; round < 2; ++round) {
    const Native mixed[4] = {interleave<0>(x[0], x[2], kAll), interleave<2>(x[0], x[2], kAll),
                             interleave<0>(x[1], x[3], kAll), interleave<2>(x[1], x[3], kAll)};
    LOCKSTEP_UNROLL
    for (int i = 0; i < 4; ++i) x[i] = mixed[i];
  }
}

}  // namespace lockstep::kernels::cpu
