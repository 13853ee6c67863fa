#pragma once

// What each kind of card can do, and what it does differently by design. docs/diagnose.md shows
// the table.

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace lockstep {

enum class Vendor : uint8_t { kCpu, kNvidia, kAmd, kApple, kIntel };

/// What a device says of itself.
struct Card {
  Vendor vendor = Vendor::kCpu;
  /// 89 for sm_89, 0x90a for gfx90a, or 2401 for a Mac on Darwin 24.1. 0 if it is not known.
  int version = 0;
  bool integrated = false;  // it works in the host's memory
  std::string name = {};    // "NVIDIA H200"; empty where the host's processor names the device
  std::string uuid = {};    // "GPU-...", of an NVIDIA card. See `Nvml::uuid` for a MIG slice.
};

/// Names of types of numbers, with spaces between them: "fp32 bf16".
struct TypeList {
  std::string_view names = {};

  bool has(std::string_view type) const { return names.find(type) != std::string_view::npos; }
};

struct CardTraits {
  const char* kind;        // as in "a CPU"
  TypeList products;       // LibTorch must multiply these, so a refusal is a failure
  TypeList perhaps = {};   // it may refuse these
  TypeList imitates = {};  // these are too slow for large work
  TypeList mma = {};       // those of NVIDIA's `mma` instructions that `units` must run

  int tf32_bits = 11;  // a whole number of this many bits is exact as an operand
  int int8_bits = 7;
  TypeList rounds_signed_sums = {};  // in these, only sums of positive terms are exact
  /// A strided convolution needs this too, to keep clear of Winograd's transform, which rounds.
  int exact_dilation = 1;
  int64_t longest_convolution = std::numeric_limits<int64_t>::max();
  /// Its fp16 products flush subnormal numbers, or narrow their factors to bf16 to avoid that.
  bool flushes_fp16 = false;
};

const CardTraits& traits_of(const Card& card);

}  // namespace lockstep
