#pragma once

#include <immintrin.h>

#include <cstdint>

namespace lockstep::kernels::cpu {

/// AVX2's registers, which AVX-512 uses for short lines too. `Isa` only keeps their copies apart.
template <class Isa>
struct EightLanes {
  using Native = float __attribute__((vector_size(32)));
  using Bits = uint32_t __attribute__((vector_size(32)));
  using Halves = __m128i;
  static constexpr bool kUnmaskedLoops = true;

  static __m256i mask(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  static bool whole(int count) { return __builtin_constant_p(count) != 0 && count >= 8; }

  static Native load(const float* from, int count) {
    return whole(count) ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, mask(count));
  }
  static void store(float* to, int count, Native x) {
    count >= 8 ? _mm256_storeu_ps(to, x) : _mm256_maskstore_ps(to, mask(count), x);
  }
  static Bits widen(Halves x) { return __builtin_bit_cast(Bits, _mm256_cvtepu16_epi32(x)); }
  static Halves narrow(Bits x) {
    const auto words = __builtin_bit_cast(__m256i, x);
    return _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  }
  static Native fma(Native a, Native b, Native c) { return _mm256_fmadd_ps(a, b, c); }
  static Native sqrt(Native x) { return _mm256_sqrt_ps(x); }
  static Native swap_pairs(Native x) { return _mm256_permute_ps(x, 0xB1); }
  static float sum(Native x) {
    const __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
  }
};

}  // namespace lockstep::kernels::cpu
