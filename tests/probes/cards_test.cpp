// Each test plants what one kind of card does by design. That kind must pass, and another must not.

#include <gtest/gtest.h>

#include "probes/made_up_card.h"
#include "probes/room.h"
#include "probes/units.h"
#include "support/text_assertions.h"
#include "verify/faulty_operator.h"

namespace lockstep::probes {
namespace {

using checks::Fault;
using checks::Healthy;
using checks::Stack;
using testing::contains;

/// The first two arguments of each are its factors.
std::vector<std::shared_ptr<void>> in_every_product(const Fault& fault) {
  return {checks::inject("mm", fault), checks::inject("bmm", fault),
          checks::inject("convolution", fault)};
}

void round_wrongly_if(bool wrong, Stack& stack, const Healthy& healthy) {
  healthy(stack);
  if (wrong) stack[0].toTensor().mul_(1 + 0x1p-7);
}

TEST(Cards, Rdna3GetsOnlyPositiveTerms) {
  const auto planted = in_every_product([](Stack& stack, const Healthy& healthy, int) {
    const at::Tensor left = stack[0].toTensor(), right = stack[1].toTensor();
    const bool positive = left.min().item<double>() > 0 && right.min().item<double>() > 0;
    round_wrongly_if(left.itemsize() == 2 && !positive, stack, healthy);
  });
  for (const char* probe : {"products_bf16", "products_fp16", "sizes"}) {
    EXPECT_TRUE(contains(MadeUpTurn(Vendor::kAmd, 0x1151).run(probe), "positive operands only"));
    EXPECT_THROW(MadeUpTurn(Vendor::kAmd, 0x1201).run(probe), WrongResult) << probe;
  }
}

TEST(Cards, PositiveTermsStillShowOneWrongBit) {
  const auto planted = checks::inject("bmm", [](Stack& stack, const Healthy& healthy, int) {
    healthy(stack);
    stack[0].toTensor()[0][3][5].view(at::kShort).bitwise_xor_(1);
  });
  EXPECT_THROW(MadeUpTurn(Vendor::kAmd, 0x1100).run("products_bf16"), WrongResult);
}

TEST(Cards, Mi350MakesTf32OfThreeBf16Products) {
  const auto planted = in_every_product([](Stack& stack, const Healthy& healthy, int) {
    Stack low_halves = stack;
    for (const int i : {0, 1}) {
      const at::Tensor whole = stack[i].toTensor();
      low_halves[i] = whole.sub(whole.to(at::kBFloat16));
    }
    healthy(low_halves);
    healthy(stack);
    stack[0].toTensor().sub_(low_halves[0].toTensor());
  });
  EXPECT_TRUE(contains(MadeUpTurn(Vendor::kAmd, 0x950).run("products_tf32"), "operands of 8 bits"));
  EXPECT_THROW(MadeUpTurn(Vendor::kAmd, 0x942).run("products_tf32"), WrongResult);
}

TEST(Cards, MiopenTransformsEveryConvolutionWithoutADilation) {
  const auto planted = checks::inject("convolution", [](Stack& stack, const Healthy& healthy, int) {
    round_wrongly_if(stack[5].toSymIntVector().back() == 1, stack, healthy);
  });
  for (const char* probe : {"products_fp16", "products_fp32", "sizes"}) {
    EXPECT_NO_THROW(MadeUpTurn(Vendor::kAmd, 0x942).run(probe)) << probe;
    EXPECT_THROW(MadeUpTurn(Vendor::kNvidia, 90).run(probe), WrongResult) << probe;
  }
}

TEST(Cards, AnOlderMacRefusesLongConvolutions) {
  int convolutions = 0;
  const auto planted =
      checks::inject("convolution", [&](Stack& stack, const Healthy& healthy, int) {
        TORCH_CHECK(stack[0].toTensor().size(-1) <= 65536, "Output channels > 65536 not supported");
        ++convolutions;
        healthy(stack);
      });
  EXPECT_TRUE(contains(MadeUpTurn(Vendor::kApple, 2400).run("sizes"), "no convolution past 65536"));
  EXPECT_GT(convolutions, 0);
  EXPECT_THROW(MadeUpTurn(Vendor::kApple, 2401).run("sizes"), c10::Error);
}

TEST(Cards, ARefusalSkipsOnlyATypeThatTheCardMayLack) {
  const auto planted = checks::inject("mm", [](Stack&, const Healthy&, int) {
    TORCH_CHECK(false, "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx`");
  });
  EXPECT_THROW(MadeUpTurn(Vendor::kNvidia, 70).run("products_bf16"), Unsupported);
  EXPECT_THROW(MadeUpTurn(Vendor::kNvidia, 75).run("products_tf32"), Unsupported);
  for (const int version : {80, 86, 89, 90, 100, 120}) {
    EXPECT_THROW(MadeUpTurn(Vendor::kNvidia, version).run("products_bf16"), c10::Error) << version;
  }
}

TEST(Cards, AnIntegratedGpuHasNoMemoryOfItsOwn) {
  const Device spark({c10::kCUDA, 0}, {}, {Vendor::kNvidia, 121, /*integrated=*/true});
  EXPECT_FALSE(own_memory(spark));
}

TEST(Cards, CodeForAnOlderCardIsNoPassOfTheMatrixUnits) {
  EXPECT_EQ(matrix_coverage({Vendor::kNvidia, 70}, 70), "mma in fp16");
  EXPECT_EQ(matrix_coverage({Vendor::kNvidia, 120}, 80), "mma in fp16 int8 bf16 tf32 fp64");
  EXPECT_THROW(matrix_coverage({Vendor::kNvidia, 75}, 70), WrongBuild);
  EXPECT_TRUE(testing::fails_with(
      "for sm_75 and has mma in fp16 int8, but the card has mma in fp16 int8 bf16 tf32 fp64; "
      "build with -DCMAKE_CUDA_ARCHITECTURES=80",
      [] {
        matrix_coverage({Vendor::kNvidia, 80}, 75);
      }));
}

}  // namespace
}  // namespace lockstep::probes
