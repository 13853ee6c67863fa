#pragma once

#include <cstdint>

namespace lockstep::kernels::cpu {

/// What instruction sets with four lanes and no masked access have in common. `Isa` only keeps
/// their copies apart.
template <class Isa>
struct FourLanes {
  using Native = float __attribute__((vector_size(16)));
  using Bits = uint32_t __attribute__((vector_size(16)));
  using Halves = uint16_t __attribute__((vector_size(8)));
  static constexpr bool kUnmaskedLoops = false;

  __attribute__((noinline)) static Native load_partial(const float* from, int count) {
    Native x{};
    for (int i = 0; i < count; ++i) x[i] = from[i];
    return x;
  }
  __attribute__((noinline)) static void store_partial(float* to, int count, Native x) {
    for (int i = 0; i < count; ++i) to[i] = x[i];
  }
  static Native load(const float* from, int count) {
    if (count < 4) return load_partial(from, count);
    Native x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
  }
  static void store(float* to, int count, Native x) {
    if (count < 4) return store_partial(to, count, x);
    __builtin_memcpy(to, &x, sizeof x);
  }
  static Bits widen(Halves x) { return __builtin_convertvector(x, Bits); }
  static Halves narrow(Bits x) { return __builtin_convertvector(x, Halves); }
  static Native fma(Native a, Native b, Native c) {
    for (int i = 0; i < 4; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return c;
  }
  static Native sqrt(Native x) {
    for (int i = 0; i < 4; ++i) x[i] = __builtin_sqrtf(x[i]);
    return x;
  }
  static Native swap_pairs(Native x) { return Native{x[1], x[0], x[3], x[2]}; }
  static float sum(Native x) { return (x[0] + x[2]) + (x[1] + x[3]); }
};

}  // namespace lockstep::kernels::cpu
