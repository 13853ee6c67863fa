#pragma once

// Rounding to a grid: whole multiples of a unit, which is a power of two. If two vectors are each
// at most 2¹² units long, every partial sum of their dot product is a whole number up to 2²⁴. A
// float holds that exactly, so the order of the sum cannot matter. See docs/bf16.md.
//
// A grid is passed around as its shift, the number whose last bit is worth one unit.

#include "kernels/math/elementary.h"

namespace lockstep::kernels {

/// Longer sums are cut into chunks, each with grids of its own. The noise grows as the root of
/// this, and would pass 1.5% at twice as much.
inline constexpr int kLongestSum = 4096;

/// The product of two such units is still a normal number.
inline constexpr float kSmallestUnit = 0x1p-63F;

/// For up to `kLongestSum` numbers whose squares add up to this. Their product with as long a
/// vector could overflow from 2¹²⁶ on, so they then count as infinite.
template <class V>
LOCKSTEP_INLINE V shift_by_length(V squares) {
  // Of the 4,096 units, rounding to the grid can take 64, and rounding to bf16 another 16.
  constexpr float kRoom = 4000;
  const V unit = power_below(square_root(squares) * (2.0F / kRoom));
  const V bounded = where_less(unit, V(kSmallestUnit), V(kSmallestUnit), unit);
  return where_less(squares, V(0x1p126F), bounded, V(kInfinity)) * kRoundingShift;
}

/// For a number that is on its row's grid and its column's at once. Rounding to a coarser grid than
/// its own can double a vector's length, hence the factor.
template <class V>
LOCKSTEP_INLINE V joint_shift(V of_row, V of_column) {
  return where_less(of_row, of_column, of_column, of_row) * 2.0F;
}

/// The nearest point of the grid, which is never −0. An infinite shift gives NaN.
template <class V, class Shift>
LOCKSTEP_INLINE V snap(V x, Shift shift) {
  return (x + shift) - shift;
}

/// Steps in the plane, in turns of 2³², whose multiples spread evenly along rows and columns alike.
inline constexpr uint32_t kDitherDown = 0xC13FA9A9;
inline constexpr uint32_t kDitherAcross = 0x91E10DA5;

/// In [0, 1).
constexpr float dither_phase(uint32_t row, uint32_t column) {
  return static_cast<float>((row * kDitherDown + column * kDitherAcross) >> 8) * 0x1p-24F;
}

/// The point below x or the one above, by the fraction of `phase`, so that the mean is x.
template <class V, class Shift>
LOCKSTEP_INLINE V snap_dithered(V x, Shift shift, V phase) {
  const V offset = phase - snap(phase, kRoundingShift);
  return snap(x + offset * (shift * (1.0F / kRoundingShift)), shift);
}

}  // namespace lockstep::kernels
