#pragma once

// Random work for each kind of unit in a multiprocessor or core, reduced to a hash. IEEE 754 and
// C++ define every result here, so a GPU and its host must agree.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/math/portable.h"

namespace lockstep::kernels {

enum Unit : uint8_t { kFp32, kFp64, kInteger, kLocalMemory, kSpecialFunctions, kMatrix, kUnits };

/// The vendor decides how the units from this one on round, so only their peers can judge them.
inline constexpr int kDefinedUnits = kSpecialFunctions;
inline constexpr int kUnitLanes = 32;    // a warp; each lane has its own random numbers
inline constexpr int kUnitTurns = 2048;  // of each lane on each unit

/// What one warp or core found: for each unit, the sum of its lanes' hashes.
struct UnitReport {
  uint32_t place;  // the number of its multiprocessor or core
  std::array<uint32_t, kUnits> hashes;
};

/// No two inputs give one output, so a single wrong result always changes a hash.
LOCKSTEP_INLINE uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7FEB352DU;
  x = (x ^ (x >> 15)) * 0x846CA68BU;
  return x ^ (x >> 16);
}

/// One lane's random numbers, and the hash of its results.
class UnitLane {
 public:
  LOCKSTEP_INLINE UnitLane(uint32_t seed, uint32_t lane)
      : state_(scramble(seed + lane * 0x9E3779B9U)) {}

  LOCKSTEP_INLINE uint32_t word() { return scramble(++state_); }
  LOCKSTEP_INLINE uint64_t long_word() {
    const uint64_t high = word();
    return high << 32 | word();
  }
  /// Any sign and fraction, with one of the 32 exponents around 1.
  LOCKSTEP_INLINE float single() {
    return std::bit_cast<float>((word() & 0x8FFFFFFFU) + 0x38000000U);
  }
  LOCKSTEP_INLINE double twice() {
    return std::bit_cast<double>((long_word() & 0x81FFFFFFFFFFFFFFU) + 0x3F00000000000000U);
  }

  template <typename... Results>
  LOCKSTEP_INLINE void note(Results... results) {
    (note_bits(results), ...);
  }
  LOCKSTEP_INLINE uint32_t hash() const { return hash_; }

 private:
  template <typename Result>
  LOCKSTEP_INLINE void note_bits(Result result) {
    for (const uint32_t bits : std::bit_cast<std::array<uint32_t, sizeof(Result) / 4>>(result)) {
      hash_ = scramble(hash_ ^ bits);
    }
  }

  uint32_t state_;
  uint32_t hash_ = 0;
};

/// Runs `turn(lane)` again and again, and returns the lane's hash.
template <typename Turn>
LOCKSTEP_INLINE uint32_t hash_of(UnitLane lane, Turn turn) {
  for (int i = 0; i < kUnitTurns; ++i) turn(lane);
  return lane.hash();
}

template <typename Real>
LOCKSTEP_INLINE void note_arithmetic(UnitLane& lane, std::array<Real, 3> x) {
  const auto [a, b, c] = x;
  lane.note(std::fma(a, b, c), a + b, b * c, a / c, std::sqrt(std::fabs(b)),
            static_cast<int32_t>(c));
}

/// Word `i` of the local memory, as it is written. Each bit is flipped in the second pass.
LOCKSTEP_INLINE uint32_t local_word(uint32_t seed, int pass, uint32_t i) {
  return scramble(seed + i) ^ (pass == 0 ? 0 : ~0U);
}

/// Sets the hashes of the three units of arithmetic.
LOCKSTEP_INLINE void hash_arithmetic(UnitLane start, std::array<uint32_t, kUnits>& hashes) {
  hashes[kFp32] = hash_of(start, [](UnitLane& lane) {
    note_arithmetic<float>(lane, {lane.single(), lane.single(), lane.single()});
  });
  hashes[kFp64] = hash_of(start, [](UnitLane& lane) {
    note_arithmetic<double>(lane, {lane.twice(), lane.twice(), lane.twice()});
  });
  hashes[kInteger] = hash_of(start, [](UnitLane& lane) {
    const uint32_t a = lane.word(), b = lane.word();
    lane.note(uint64_t{a} * b, a - b, a / (b >> 20 | 1), a << (b & 31), a < b ? a : b);
  });
}

}  // namespace lockstep::kernels
