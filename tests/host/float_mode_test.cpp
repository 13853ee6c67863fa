#include "host/float_mode.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <thread>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lockstep::host {
namespace {

/// On a thread of its own, so that no other test is affected.
template <typename Change>
std::string mode_after(Change change) {
  std::string mode;
  std::thread([&] {
    change();
    mode = float_mode();
  }).join();
  return mode;
}

TEST(FloatMode, NamesEachDirection) {
  EXPECT_EQ(float_mode(), kUsualFloatMode);
  EXPECT_EQ(mode_after([] { std::fesetround(FE_UPWARD); }), "upward");
  EXPECT_EQ(mode_after([] { std::fesetround(FE_DOWNWARD); }), "downward");
  EXPECT_EQ(mode_after([] { std::fesetround(FE_TOWARDZERO); }), "toward zero");
}

#ifdef __x86_64__
TEST(FloatMode, SeesEitherBitThatLosesSubnormals) {
  for (const unsigned bit : {0x8000U, 0x40U}) {  // of results, and of operands
    EXPECT_EQ(mode_after([&] { _mm_setcsr(_mm_getcsr() | bit); }), "nearest, flush to zero");
  }
}
#endif

}  // namespace
}  // namespace lockstep::host
