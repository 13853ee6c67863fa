#include <immintrin.h>

#include "kernels/cpu/eight_lanes.h"
#include "kernels/cpu/team.h"

namespace lockstep::kernels::cpu {
namespace {

struct Avx512 {
  using Native = float __attribute__((vector_size(64)));
  using Bits = uint32_t __attribute__((vector_size(64)));
  using Halves = __m256i;
  using Eight = EightLanes<Avx512>;
  static constexpr bool kUnmaskedLoops = true;

  // The zero-masking forms avoid g++ 12's false warnings about undefined registers.
  static constexpr __mmask16 kAll = 0xFFFF;
  static __mmask16 mask(int count) { return static_cast<__mmask16>((1U << count) - 1); }
  static bool whole(int count) { return __builtin_constant_p(count) != 0 && count >= kLanes; }

  static Native load(const float* from, int count) {
    return whole(count) ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(mask(count), from);
  }
  static void store(float* to, int count, Native x) {
    whole(count) ? _mm512_storeu_ps(to, x) : _mm512_mask_storeu_ps(to, mask(count), x);
  }
  static Bits widen(Halves x) {
    return __builtin_bit_cast(Bits, _mm512_maskz_cvtepu16_epi32(kAll, x));
  }
  static Halves narrow(Bits x) {
    return _mm512_maskz_cvtepi32_epi16(kAll, __builtin_bit_cast(__m512i, x));
  }
  static Native fma(Native a, Native b, Native c) { return _mm512_fmadd_ps(a, b, c); }
  static Native sqrt(Native x) { return _mm512_maskz_sqrt_ps(kAll, x); }
  static Native swap_pairs(Native x) { return _mm512_maskz_permute_ps(kAll, x, 0xB1); }
  static float sum(Native x) {
    const __m256 eight =
        _mm512_maskz_extractf32x8_ps(0xFF, x, 0) + _mm512_maskz_extractf32x8_ps(0xFF, x, 1);
    const __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
  }
};

}  // namespace

constinit const InstructionSet kAvx512 = compile_for<Avx512>("avx512");

}  // namespace lockstep::kernels::cpu
