#pragma once

// A CPU's blocks of attention, whose lanes are own rows. See stages/causal_attention.h.

#include "kernels/cpu/snapped_product.h"
#include "kernels/stages/causal_attention.h"

namespace lockstep::kernels::cpu {

template <class Isa>
class Blocks {
 public:
  using Lane = Vec<Isa>;
  static constexpr int kOwn = kBlockRows / kLanes;
  static constexpr int kOthers = kBlockRows;
  static constexpr int kMostFeatures = 128;

  /// (kCount, own rows)
  template <int kCount>
  struct Held {
    Lane at[kCount][kOwn];

    Rows rows() const { return {reinterpret_cast<float*>(const_cast<Held*>(this)), kBlockRows}; }
  };
  using Scores = Held<kOthers>;
  using Sums = Held<kMostFeatures>;

  template <class Team>
  Blocks(const Team& /*team*/, int head_width) : features_(head_width) {}

  int features() const { return features_; }
  int other(int c) const { return c; }
  Lane largest(Lane x) const { return x; }
  void bring(BlockOfHead& /*first*/, BlockOfHead& /*second*/) const {}

  template <class Add>
  Lane sum(Add add) const {
    Lane parts[4] = {0.0F, 0.0F, 0.0F, 0.0F};
    for (int first = 0; first < kOthers; first += 8) {
      LOCKSTEP_UNROLL
      for (int i = 0; i < 8; ++i) parts[i / 2] = add(first + i, parts[i / 2]);
    }
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }

  template <class F>
  Lane of_own(int r, F f) const {
    float numbers[kLanes];
    for (int i = 0; i < kLanes; ++i) numbers[i] = f(r * kLanes + i);
    return kWhole.load(numbers);
  }

  template <class F>
  void each_own(int r, Lane lane, F f) const {
    float numbers[kLanes];
    kWhole.store(numbers, lane);
    for (int i = 0; i < kLanes; ++i) f(r * kLanes + i, numbers[i]);
  }

  __attribute__((noinline)) Sums own(const BlockOfHead& block) const {
    Sums turned{};
    widen<Isa>(block.data, block.stride, block.rows, features_, true, turned.rows());
    return turned;
  }

  __attribute__((noinline)) void dot(const Sums& own, const BlockOfHead& other, Scores& scores) {
    multiply<Isa, false>(
        {widened(other), own.rows(), nullptr, scores.rows(), kOthers, kBlockRows, features_});
  }

  __attribute__((noinline, flatten)) void add_product(Scores& scores, const BlockOfHead& other,
                                                      Sums& sums) {
    each_held<Blocks>(kOthers, [&](int c, int r) {
      Bf16 rounded[kLanes];
      kWhole.store(rounded, scores.at[c][r]);
      scores.at[c][r] = kWhole.load(rounded);
    });
    multiply<Isa, true>({widened(other), scores.rows(), nullptr, sums.rows(), features_, kBlockRows,
                         kOthers, kOthers});
  }

  __attribute__((noinline)) void store(const Sums& sums, Rows to, int count) const {
    for (int row = 0; row < count; ++row) {
      for (int d = 0; d < features_; ++d) to.at(row)[d] = sums.rows()[d][row];
    }
  }

 private:
  static constexpr Lanes<Isa> kWhole{0, kLanes};

  /// (other rows, features)
  Rows widened(const BlockOfHead& block) {
    const Rows to{other_, features_};
    widen<Isa>(block.data, block.stride, block.rows, features_, false, to);
    __builtin_memset(to[block.rows], 0, sizeof(float) * features_ * (kOthers - block.rows));
    return to;
  }

  int features_;
  alignas(64) float other_[kOthers * kMostFeatures];
};

}  // namespace lockstep::kernels::cpu
