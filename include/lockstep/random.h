#pragma once

#include <cstdint>
#include <random>
#include <span>

namespace lockstep {

/// PyTorch's CPU stream, computed so that every machine gets the same bits.
class RandomStream {
 public:
  explicit RandomStream(uint32_t seed) : words_(seed) {}

  /// In [0, 1).
  double uniform() { return static_cast<int32_t>(words_() & 0xFFFFFF) * 0x1p-24; }
  double uniform(double low, double high) { return low + uniform() * (high - low); }
  /// Standard normals times `scale`, rounded once.
  void fill_normal(std::span<float> values, double scale = 1.0);

 private:
  std::mt19937 words_;
};

}  // namespace lockstep
