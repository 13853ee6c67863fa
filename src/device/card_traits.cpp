#include "device/card_traits.h"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

/// It holds from `version` until the vendor's next row.
struct CardRow {
  Vendor vendor;
  int version;
  CardTraits traits;
};

constexpr TypeList kAmpereMma = {"fp16 int8 bf16 tf32 fp64"};
constexpr TypeList kAmdProducts = {"fp64 fp32 fp16 bf16"};

// clang-format off
constexpr auto kCards = std::to_array<CardRow>({
    // Without VNNI, x86 adds pairs of int8 products in 16 bits, which seven-bit factors overflow.
    {Vendor::kCpu, 0, {.kind = "a CPU", .products = {"fp64 fp32 fp16 bf16 int8"},
                       .imitates = {"fp16 fp8"}, .int8_bits = 6}},

    {Vendor::kNvidia, 0, {.kind = "this GPU", .products = {"fp64 fp32 fp16"},
                          .perhaps = {"bf16 int8 fp8"}}},
    {Vendor::kNvidia, 70, {.kind = "Volta", .products = {"fp64 fp32 fp16"},
                           .perhaps = {"bf16 int8"}, .mma = {"fp16"}}},
    {Vendor::kNvidia, 75, {.kind = "Turing", .products = {"fp64 fp32 fp16 int8"},
                           .perhaps = {"bf16"}, .mma = {"fp16 int8"}}},
    {Vendor::kNvidia, 80, {.kind = "Ampere", .products = {"fp64 fp32 tf32 fp16 bf16 int8"},
                           .mma = kAmpereMma}},
    {Vendor::kNvidia, 89, {.kind = "this GPU", .products = {"fp64 fp32 tf32 fp16 bf16 int8 fp8"},
                           .mma = kAmpereMma}},

    // MIOpen's ConvBinWinoRxS takes a stride of 2, and no dilation.
    {Vendor::kAmd, 0, {.kind = "this GPU", .products = kAmdProducts, .perhaps = {"int8 fp8"},
                       .exact_dilation = 2}},
    // PyTorch's notes on numerical accuracy.
    {Vendor::kAmd, 0x90a, {.kind = "MI200", .products = kAmdProducts, .perhaps = {"int8"},
                           .exact_dilation = 2, .flushes_fp16 = true}},
    {Vendor::kAmd, 0x90b, {.kind = "this GPU", .products = kAmdProducts, .perhaps = {"int8"},
                           .exact_dilation = 2}},
    {Vendor::kAmd, 0x940, {.kind = "MI300", .products = {"fp64 fp32 tf32 fp16 bf16"},
                           .perhaps = {"int8 fp8"}, .exact_dilation = 2}},
    // TF32 is three of the four products of its operands' bf16 halves: ROCm/rocm-libraries 3441.
    {Vendor::kAmd, 0x950, {.kind = "MI350", .products = {"fp64 fp32 tf32 fp16 bf16 fp8"},
                           .perhaps = {"int8"}, .tf32_bits = 8, .exact_dilation = 2}},
    {Vendor::kAmd, 0x1000, {.kind = "RDNA", .products = kAmdProducts, .perhaps = {"int8"},
                            .exact_dilation = 2}},
    // Even small sums are slightly off if their signs differ: ROCm/rocm-systems 12056.
    {Vendor::kAmd, 0x1100, {.kind = "RDNA 3", .products = kAmdProducts, .perhaps = {"int8"},
                            .rounds_signed_sums = {"fp16 bf16"}, .exact_dilation = 2}},
    {Vendor::kAmd, 0x1200, {.kind = "RDNA 4", .products = kAmdProducts, .perhaps = {"int8 fp8"},
                            .exact_dilation = 2}},
    {Vendor::kAmd, 0x1250, {.kind = "this GPU", .products = kAmdProducts,
                            .perhaps = {"tf32 int8 fp8"}, .tf32_bits = 8, .exact_dilation = 2}},

    // Before macOS 15.1, which is Darwin 24.1, LibTorch refuses longer outputs: pytorch 140726.
    {Vendor::kApple, 0, {.kind = "MPS", .products = {"fp32 fp16 bf16"}, .perhaps = {"int8 fp8"},
                         .longest_convolution = 1 << 16}},
    {Vendor::kApple, 2401, {.kind = "MPS", .products = {"fp32 fp16 bf16"},
                            .perhaps = {"int8 fp8"}}},

    {Vendor::kIntel, 0, {.kind = "this GPU", .products = {"fp32 fp16 bf16"},
                         .perhaps = {"fp64 int8 fp8"}}},
});
// clang-format on

}  // namespace

const CardTraits& traits_of(const Card& card) {
  return std::find_if(kCards.rbegin(), kCards.rend(),
                      [&](const CardRow& row) {
                        return row.vendor == card.vendor && row.version <= card.version;
                      })
      ->traits;
}

}  // namespace lockstep
