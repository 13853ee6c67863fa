#include "ranks/checksum.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace lockstep::ranks {
namespace {

// The words are added in this many columns, modulo 2⁶⁴, and the columns' sums are mixed.
constexpr int64_t kColumns = 16;

/// Hardware prefetchers stop at the end of a page. Unless it is inlined, g++ drops this function.
[[gnu::always_inline]] inline void prefetch_ahead(const float* row, const float* end) {
  constexpr int64_t kAhead = 1024;
  if (end - row < kAhead + 2 * kColumns) return;
  __builtin_prefetch(row + kAhead, 0, 2);
  __builtin_prefetch(row + kAhead + kColumns, 0, 2);
}

/// On this thread: waking LibTorch's in every step would take the cores from ours.
int64_t checksum_on_host(const float* first, int64_t floats) {
  std::array<uint64_t, kColumns> sums{};
  for (const float* row = first; row < first + floats; row += 2 * kColumns) {
    prefetch_ahead(row, first + floats);
#pragma GCC unroll 16
    for (int64_t column = 0; column < kColumns; ++column) {
      uint64_t word = 0;
      std::memcpy(&word, row + 2 * column, sizeof word);
      sums[column] += word;
    }
  }
  return mix(std::vector<int64_t>(sums.begin(), sums.end()));
}

}  // namespace

int64_t mix(std::span<const int64_t> words) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  uint64_t state = kOdd;
  for (const int64_t word : words) {
    state = (state ^ static_cast<uint64_t>(word)) * kOdd;
    state ^= state >> 32;
  }
  return static_cast<int64_t>(state);
}

std::vector<int64_t> checksums(const at::Tensor& floats, int64_t count) {
  std::vector<int64_t> all(count);
  if (floats.is_cpu()) {
    const int64_t length = floats.numel() / count;
    for (int64_t i = 0; i < count; ++i) {
      all[i] = checksum_on_host(floats.data_ptr<float>() + i * length, length);
    }
    return all;
  }
  const at::Tensor sums = floats.view(at::kLong).view({count, -1, kColumns}).sum(1).cpu();
  for (int64_t i = 0; i < count; ++i) {
    all[i] = mix({sums.data_ptr<int64_t>() + i * kColumns, kColumns});
  }
  return all;
}

int64_t checksum(const at::Tensor& floats) {
  return checksums(floats, 1)[0];
}

bool all_finite(const at::Tensor& floats) {
  if (!floats.is_cpu()) return std::isfinite(floats.norm(HUGE_VAL).item<float>());
  std::array<float, 2 * kColumns> zeros{};  // 0·x is NaN unless x is finite
  const auto* first = floats.data_ptr<float>();
  const float* end = first + floats.numel();
  for (const float* row = first; row < end; row += zeros.size()) {
    prefetch_ahead(row, end);
#pragma GCC unroll 32
    for (size_t column = 0; column < zeros.size(); ++column) zeros[column] += 0 * row[column];
  }
  return std::ranges::all_of(zeros, [](float zero) { return zero == 0; });
}

int64_t fingerprint(const at::Tensor& floats) {
  return checksum(floats.nan_to_num(std::numeric_limits<float>::denorm_min()));
}

}  // namespace lockstep::ranks
