// The products of the small models in bf16, against their definition in double.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <bit>
#include <numeric>

#include "cases/operands.h"
#include "engine/path_choice.h"
#include "ops/hard_matrix.h"
#include "support/test_device.h"

namespace lockstep::cases {
namespace {

using kernels::kRunSteps;

/// The unit is the power of two of which the peak is 249 to 499 times, or 2⁻⁶³.
Numbers on_its_grid(Numbers run) {
  double peak = 0;
  for (const double x : run) peak = std::max(peak, std::abs(x));
  const double unit = std::exp2(std::floor(std::log2(std::hypot(peak * 16 / 3990, 0x1p-63))));
  double squares = 0;
  for (double& x : run) {
    x = kernels::to_float(kernels::to_bf16(static_cast<float>(std::nearbyint(x / unit) * unit)));
    squares += x * x;
  }
  EXPECT_LE(squares, 0x1p24 * unit * unit) << "a matrix unit's sum would depend on its order";
  return run;
}

float sum_in_runs(const Numbers& left, const Numbers& right) {
  float total = 0;
  for (int first = 0; first < std::ssize(left); first += kRunSteps) {
    const auto end = std::min<ptrdiff_t>(first + kRunSteps, std::ssize(left));
    const Numbers a = on_its_grid({left.begin() + first, left.begin() + end});
    const Numbers b = on_its_grid({right.begin() + first, right.begin() + end});
    total += static_cast<float>(std::inner_product(a.begin(), a.end(), b.begin(), 0.0));
  }
  return total;
}

class ProductInRuns : public ::testing::Test {
 protected:
  /// The gradient of y is y itself.
  struct Results {
    HostMatrix y, d_x, d_weight;
  };

  void SetUp() override {
    const std::string lack = engine::lack_of_kernels(Precision::kBf16, *device_);
    if (!lack.empty()) GTEST_SKIP() << lack;
  }

  Results run(const HostMatrix& x, const HostMatrix& weight) const {
    const auto make = [&](const Operands& operands) -> Body {
      const Input in = operands.input("x", x.columns);
      const Affine map = operands.affine("map", {weight.rows, x.columns}, /*bias=*/false);
      return [=](Pass& pass) { return linear(in(pass), map); };
    };
    Instance instance = instantiate({"linear", "", make}, {{x.rows, 1, Lattice()}, x.columns}, 1);
    instance.model.values = {x.numbers, weight.numbers};
    instance.settings.fused_precision = Precision::kBf16;
    const checks::PassResult got = run_instance(
        instance,
        *engine::make_fused_engine(instance.model, instance.settings, *device_->runner()));
    const auto floats = [](const Numbers& from) {
      return std::vector<float>(from.begin(), from.end());
    };
    return {{x.rows, weight.rows, floats(got.forward.back().values)},
            {x.rows, x.columns, floats(got.gradients[0])},
            {weight.rows, x.columns, floats(got.gradients[1])}};
  }

  template <class Element>
  static void expect_bits(const char* name, const HostMatrix& got, Element want) {
    for (int i = 0; std::cmp_less(i, got.numbers.size()); ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(got.numbers[i]),
                std::bit_cast<uint32_t>(want(i / got.columns, i % got.columns)))
          << name << ' ' << i;
    }
  }

  std::shared_ptr<Device> device_ = open_test_device();
  RandomStream random_{1};
};

TEST_F(ProductInRuns, AllThreeAreExactOnHardMatrices) {
  using enum Hardship;
  for (const auto& [rows, inputs, outputs] : {std::tuple(1, 16, 16), std::tuple(35, 200, 17),
                                              std::tuple(7, 19, 133), std::tuple(1700, 16, 18)}) {
    for (const Hardship hardship : {kNone, kOutliers, kZeroRows, kExtremeExponents, kAtTheBound}) {
      SCOPED_TRACE(fmt::format("{} x {} x {}, hardship {}", rows, inputs, outputs,
                               static_cast<int>(hardship)));
      const HostMatrix x = hard_matrix(rows, inputs, hardship, random_);
      // Extremes on both sides would overflow the gradients.
      const HostMatrix weight =
          hard_matrix(outputs, inputs, hardship == kExtremeExponents ? kNone : hardship, random_);
      const Results got = run(x, weight);
      expect_bits("y", got.y, [&](int i, int j) {
        return sum_in_runs(x.vector(false, i, 0), weight.vector(false, j, 0));
      });
      expect_bits("d_x", got.d_x, [&](int i, int j) {
        return sum_in_runs(got.y.vector(false, i, 0), weight.vector(true, j, 0));
      });
      const int chunk = kernels::RowSpace{x.rows, 1}.chunk_rows();
      expect_bits("d_weight", got.d_weight, [&](int i, int j) {
        float total = 0;
        for (int first = 0; first < x.rows; first += chunk)
          total +=
              sum_in_runs(got.y.vector(true, i, first, chunk), x.vector(true, j, first, chunk));
        return total;
      });
    }
  }
}

TEST_F(ProductInRuns, TheNoiseIsUnderHalfAPerCentAtAnyLength) {
  for (const int inputs : {16, 64, 4000}) {
    const HostMatrix x = hard_matrix(48, inputs, Hardship::kNone, random_);
    const HostMatrix weight = hard_matrix(48, inputs, Hardship::kNone, random_);
    const double noise = noise_of(run(x, weight).y, x, weight);
    EXPECT_LT(noise, 0.005) << inputs;
    EXPECT_GT(noise, 0.001) << inputs << ": these are not bf16's products";
  }
}

TEST_F(ProductInRuns, NanInfinityAndOverflowComeThroughInTheirRowAlone) {
  for (const float bad : {std::nanf(""), -std::numeric_limits<float>::infinity(), 1e30F}) {
    HostMatrix x = hard_matrix(5, 70, Hardship::kNone, random_);
    x.at(3, 66) = bad;
    Results got = run(x, hard_matrix(16, 70, Hardship::kNone, random_));
    for (int j = 0; j < 16; ++j) {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(std::isfinite(got.y.at(i, j)), i != 3) << bad;
      EXPECT_FALSE(std::isfinite(got.d_weight.at(j, 0))) << bad;
    }
  }
}

}  // namespace
}  // namespace lockstep::cases
