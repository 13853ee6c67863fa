#include "ranks/checksum.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace lockstep::ranks {
namespace {

// A checksum is a sum modulo 2⁶⁴, so any device may add it in any order. Each word is first
// scrambled with its position, one to one. With a single product, two wrong signs could cancel.
constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
constexpr uint64_t kPerPosition = 0xD1342543DE82EF95;
constexpr int64_t kRowWords = 16;

uint64_t fold(uint64_t word) {
  return word ^ (word >> 32);
}

/// Hardware prefetchers stop at the end of a page. Unless it is inlined, g++ drops this function.
[[gnu::always_inline]] inline void prefetch_ahead(const float* row, const float* end) {
  constexpr int64_t kAhead = 1024;
  if (end - row < kAhead + 2 * kRowWords) return;
  __builtin_prefetch(row + kAhead, 0, 2);
  __builtin_prefetch(row + kAhead + kRowWords, 0, 2);
}

/// On this thread: waking LibTorch's in every step would take the cores from ours.
int64_t checksum_on_host(const float* first, int64_t floats) {
  uint64_t sum = 0;
  uint64_t position = 0;
  for (const float* row = first; row < first + floats; row += 2 * kRowWords) {
    prefetch_ahead(row, first + floats);
#pragma GCC unroll 16
    for (int64_t column = 0; column < kRowWords; ++column, position += kPerPosition) {
      uint64_t word = 0;
      std::memcpy(&word, row + 2 * column, sizeof word);
      sum += fold(fold(fold(word + position) * kOdd) * kOdd);
    }
  }
  return static_cast<int64_t>(sum);
}

}  // namespace

int64_t mix(std::span<const int64_t> words) {
  uint64_t state = kOdd;
  for (const int64_t word : words) state = fold((state ^ static_cast<uint64_t>(word)) * kOdd);
  return static_cast<int64_t>(state);
}

std::vector<int64_t> checksums_by_libtorch(const at::Tensor& floats, int64_t count) {
  const at::Tensor words = floats.view(at::kLong).view({count, -1});
  const at::Tensor terms =
      words.add(at::arange(words.size(1), words.options()), static_cast<int64_t>(kPerPosition));
  const at::Tensor halves = terms.view(at::kInt).view({-1, 2});
  const auto fold_all = [&] { halves.select(1, 0).bitwise_xor_(halves.select(1, 1)); };
  fold_all();
  for (int round = 0; round < 2; ++round) {
    terms.mul_(static_cast<int64_t>(kOdd));
    fold_all();
  }
  const at::Tensor sums = terms.sum(1).cpu();
  return {sums.data_ptr<int64_t>(), sums.data_ptr<int64_t>() + count};
}

std::vector<int64_t> checksums(const at::Tensor& floats, int64_t count) {
  if (!floats.is_cpu()) return checksums_by_libtorch(floats, count);
  std::vector<int64_t> all(count);
  const int64_t length = floats.numel() / count;
  for (int64_t i = 0; i < count; ++i) {
    all[i] = checksum_on_host(floats.data_ptr<float>() + i * length, length);
  }
  return all;
}

int64_t checksum(const at::Tensor& floats) {
  return checksums(floats, 1)[0];
}

bool all_finite(const at::Tensor& floats) {
  if (!floats.is_cpu()) return std::isfinite(floats.norm(HUGE_VAL).item<float>());
  std::array<float, 2 * kRowWords> zeros{};  // 0·x is NaN unless x is finite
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
  if (all_finite(floats)) return checksum(floats);
  return checksum(floats.nan_to_num(std::numeric_limits<float>::denorm_min()));
}

}  // namespace lockstep::ranks
