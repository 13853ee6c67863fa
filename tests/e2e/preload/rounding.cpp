// A library that changes the rounding mode as it loads.

#include <cfenv>

namespace {

[[gnu::constructor]] void round_toward_zero() {
  std::fesetround(FE_TOWARDZERO);
}

}  // namespace
