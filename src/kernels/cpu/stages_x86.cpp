// Each multiply-add is a call here, so no vector stays in a register. Unrolling would gain little,
// and make this the slowest file to compile.
#define LOCKSTEP_UNROLL

#include <emmintrin.h>

#include "kernels/cpu/four_lanes.h"
#include "kernels/cpu/team.h"

namespace lockstep::kernels::cpu {
namespace {

struct Sse2 : FourLanes<Sse2> {
  /// The product is exact in double, so rounding the sum twice goes wrong only when it lands
  /// half-way between two floats, or among the subnormals. Those rare cases go to libm.
  __attribute__((noinline)) static Native fma(Native a, Native b, Native c) {
    const auto upper = [](__m128 x) { return _mm_cvtps_pd(_mm_movehl_ps(x, x)); };
    const __m128d low = _mm_cvtps_pd(a) * _mm_cvtps_pd(b) + _mm_cvtps_pd(c);
    const __m128d high = upper(a) * upper(b) + upper(c);
    const auto tails =
        __builtin_bit_cast(Bits, _mm_shuffle_ps(_mm_castpd_ps(low), _mm_castpd_ps(high), 0x88));
    const auto heads =
        __builtin_bit_cast(Bits, _mm_shuffle_ps(_mm_castpd_ps(low), _mm_castpd_ps(high), 0xDD));
    constexpr uint32_t kSmallestNormalHead = 0x38100000;
    const auto doubtful =
        ((tails & 0x1FFFFFFFU) == 0x10000000U) | ((heads & 0x7FFFFFFFU) - 1U < kSmallestNormalHead);
    if (_mm_movemask_ps(__builtin_bit_cast(__m128, doubtful)) != 0) return by_libm(a, b, c);
    return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
  }
  __attribute__((noinline)) static Native by_libm(Native a, Native b, Native c) {
    return FourLanes::fma(a, b, c);
  }
};

}  // namespace

constinit const InstructionSet kBaseline = compile_for<Sse2>("baseline");

}  // namespace lockstep::kernels::cpu
