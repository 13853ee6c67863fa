#include "host/float_mode.h"

#include <bit>
#include <cstdint>
#include <limits>

namespace lockstep::host {

// Found by arithmetic, since on x86 `fegetround` may read the x87's register and not the one in
// use.
std::string float_mode() {
  const volatile float one = 1;
  const volatile float little = 0x1p-30F;
  const volatile float subnormal = std::numeric_limits<float>::denorm_min();
  std::string mode = one + little > 1     ? "upward"
                     : -one - little < -1 ? "downward"
                     : one - little < 1   ? "toward zero"
                                          : kUsualFloatMode;
  if (std::bit_cast<uint32_t>(subnormal * one) == 0) mode += ", flush to zero";
  return mode;
}

std::string blame_float_mode(const std::string& mode) {
  return "a library has changed the CPU's floating-point rounding mode from \"" +
         std::string(kUsualFloatMode) + "\" to \"" + mode +
         "\", which changes results on a healthy machine; look at LD_PRELOAD, and for code built "
         "with -ffast-math";
}

}  // namespace lockstep::host
