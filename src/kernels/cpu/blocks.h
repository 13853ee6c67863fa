#pragma once

// A CPU's blocks of attention, whose lanes are own rows. See stages/blocks.h.

#include "kernels/cpu/snapped_product.h"
#include "kernels/stages/blocks.h"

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
  Lane load(int r, const float* numbers) const { return kWhole.load(numbers + r * kLanes); }
  Lane own_row(int r) const {
    return of_own(r, [](int i) { return static_cast<float>(i); });
  }
  const float* gather(const Lane (&lanes)[kOwn]) const {
    return reinterpret_cast<const float*>(lanes);
  }

  template <class Add>
  Lane sum(int count, Add add) const {
    Lane parts[4] = {0.0F, 0.0F, 0.0F, 0.0F};
    for (int first = 0; first < count; first += 8) {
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

  template <class F>
  void each_number(int r, Lane lane, F f) const {
    each_own(r, lane, f);
  }

  __attribute__((noinline)) Sums load(const Block& block) const {
    Sums turned{};
    widen<Isa>(block.data, block.stride, kBlockRows, features_, true, turned.rows());
    return turned;
  }
  Sums own(const Bf16* snapped) const { return load({const_cast<Bf16*>(snapped), features_}); }
  void store_snapped(const Sums& sums, Bf16* to) const { store(sums, {to, features_}); }

  template <class Pair, class F>
  void pass_by(int count, Pair pair, F f) const {
    for (int i = 0; i < count; ++i) f(i, pair(i));
  }

  __attribute__((noinline)) void dot(const Sums& own, const Bf16* other, Scores& scores) {
    multiply<Isa, false>(
        {widened(other), own.rows(), nullptr, scores.rows(), kOthers, kBlockRows, features_});
  }

  template <class Take>
  void product(Scores& scores, const Bf16* other, Take take) {
    multiply_rounded(scores, other);
    each_held<Blocks>(features_, [&](int d, int r) { take(d, r, product_.at[d][r]); });
  }

  __attribute__((noinline, flatten)) void store(const Sums& sums, const Block& to) const {
    for (int row = 0; row < kBlockRows; row += kLanes) {
      for (int first = 0; first < features_; first += kLanes) {
        Lane across[kLanes];
        kWhole.load_transposed(sums.rows().from_row(first).from_column(row), kLanes, across);
        for (int i = 0; i < kLanes; ++i)
          kWhole.store(to.data + int64_t{row + i} * to.stride + first, across[i]);
      }
    }
  }

 private:
  static constexpr Lanes<Isa> kWhole{0, kLanes};

  /// (other rows, features)
  Rows widened(const Bf16* block) {
    const Rows to{other_, features_};
    widen<Isa>(block, features_, kBlockRows, features_, false, to);
    return to;
  }

  __attribute__((noinline, flatten)) void multiply_rounded(Scores& scores, const Bf16* other) {
    each_held<Blocks>(kOthers,
                      [&](int c, int r) { scores.at[c][r] = round_to_bf16(scores.at[c][r]); });
    multiply<Isa, true>(
        {widened(other), scores.rows(), nullptr, product_.rows(), features_, kBlockRows, kOthers});
  }

  Sums product_;
  int features_;
  alignas(64) float other_[kOthers * kMostFeatures];
};

}  // namespace lockstep::kernels::cpu
