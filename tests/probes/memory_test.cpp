#include <ATen/ops/empty.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "probes/made_up_card.h"
#include "probes/room.h"
#include "support/text_assertions.h"
#include "verify/faulty_operator.h"

namespace lockstep::probes {
namespace {

void allocate_too_much(checks::Stack& /*stack*/, const checks::Healthy& /*healthy*/, int /*call*/) {
  at::empty({int64_t{1} << 60}, at::kByte);
}

TEST(MemoryProbe, TellsWhatItTestedOfTheWhole) {
  MadeUpTurn turn;
  turn.run("memory");
  EXPECT_EQ(turn.round.memory_tested, 1 << 20);
  EXPECT_EQ(total_memory(turn.round.device), ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

TEST(MemoryProbe, MoreThanTheHostHasIsRefusedAtOnce) {
  MadeUpTurn turn;
  const auto ask = [&] { room_for(turn.device, {{}, int64_t{1} << 50}); };
  EXPECT_THROW(ask(), OutOfMemory);
  EXPECT_TRUE(testing::fails_with("the host", ask));
}

TEST(MemoryProbe, ALimitOnAddressesIsNamed) {
  MadeUpTurn turn;
  int64_t pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> pages)) GTEST_SKIP() << "only Linux has this limit";
  rlimit before = {};
  ASSERT_EQ(::getrlimit(RLIMIT_AS, &before), 0);
  const std::shared_ptr<void> restore(nullptr, [&](void*) { ::setrlimit(RLIMIT_AS, &before); });
  const rlimit tight = {static_cast<rlim_t>(pages * ::sysconf(_SC_PAGESIZE) + (64 << 20)),
                        before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_AS, &tight), 0);
  EXPECT_TRUE(testing::fails_with("free under ulimit -v", [&] {
    room_for(turn.device, {{}, int64_t{1} << 30});
  }));
  EXPECT_EQ(room_for(turn.device, {{}, 1 << 20}).bytes, 1 << 20);
}

TEST(MemoryProbe, ARefusedAllocationIsNoWrongResult) {
  const auto in_memory = checks::inject("bitwise_xor.Scalar_out", allocate_too_much);
  const auto in_products = checks::inject("bmm", allocate_too_much);
  for (const char* probe : {"memory", "products_fp32", "sizes"}) {
    EXPECT_THROW(MadeUpTurn().run(probe), OutOfMemory) << probe;
  }
}

TEST(MemoryProbe, AWrongResultStandsWithNoMemoryToPlaceIt) {
  const auto wrong =
      checks::inject("bmm", [](checks::Stack& stack, const checks::Healthy& healthy, int) {
        healthy(stack);
        stack[0].toTensor().zero_();
      });
  const auto full = checks::inject("ne.Tensor", allocate_too_much);
  EXPECT_THROW(MadeUpTurn().run("products_fp32"), WrongResult);
}

TEST(MemoryProbe, RunningOutOfTimeIsTheRequestsFault) {
  MadeUpTurn turn;
  const auto slow =
      checks::inject("bitwise_xor.Scalar_out",
                     [&](checks::Stack& stack, const checks::Healthy& healthy, int call) {
                       if (call == 100) turn.round.seconds_left = 0;
                       healthy(stack);
                     });
  EXPECT_THROW(turn.run("memory"), OutOfTime);
  EXPECT_GT(turn.round.checked, 0);
  EXPECT_EQ(turn.round.memory_tested, 0);
}

}  // namespace
}  // namespace lockstep::probes
