#include "lockstep/random.h"

#include <algorithm>
#include <array>

#include "core/portable_math.h"

namespace lockstep {
namespace {

constexpr size_t kBlock = 16;

/// Box-Muller on 16 uniforms, which float32 holds exactly.
void transform_block(float* block, double scale) {
  constexpr size_t kHalf = kBlock / 2;
  std::array<double, kHalf> radius{};
  for (size_t j = 0; j < kHalf; ++j) radius[j] = std::sqrt(-2 * portable::log(1.0 - block[j]));
  for (size_t j = 0; j < kHalf; ++j) {
    const auto point = portable::circle(block[j + kHalf]);
    block[j] = static_cast<float>(radius[j] * point.cos * scale);
    block[j + kHalf] = static_cast<float>(radius[j] * point.sin * scale);
  }
}

}  // namespace

void RandomStream::fill_normal(std::span<float> values, double scale) {
  const auto fill_blocks = [&](std::span<float> part) {
    for (float& value : part) value = static_cast<float>(uniform());
    for (size_t i = 0; i + kBlock <= part.size(); i += kBlock) transform_block(&part[i], scale);
  };
  if (values.size() < kBlock) {
    std::array<float, kBlock> block{};
    fill_blocks(block);
    std::copy_n(block.begin(), values.size(), values.begin());
    return;
  }
  fill_blocks(values);
  if (values.size() % kBlock != 0) fill_blocks(values.last(kBlock));
}

}  // namespace lockstep
