#include "ranks/checksum.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "device/device.h"
#include "lockstep/random.h"
#include "support/test_device.h"

namespace lockstep::ranks {
namespace {

std::vector<float> normal_floats(int count) {
  std::vector<float> floats(count);
  RandomStream(1).fill_normal(floats);
  return floats;
}

/// Swaps every two aligned blocks in turn, and expects a new checksum each time.
void expect_order_to_show(std::vector<float> floats, int block) {
  std::set seen{checksum(at::tensor(floats))};
  for (auto one = floats.begin(); one != floats.end(); one += block) {
    for (auto other = floats.begin(); other != one; other += block) {
      std::swap_ranges(one, one + block, other);
      ASSERT_TRUE(seen.insert(checksum(at::tensor(floats))).second) << block;
      std::swap_ranges(one, one + block, other);
    }
  }
}

TEST(Checksum, SeesOrder) {
  for (const int block : {1, 2, 32}) expect_order_to_show(normal_floats(128), block);
  expect_order_to_show(normal_floats(2048), 32);

  std::vector<float> one_hot(1024);  // its blocks are permutations of each other
  for (size_t i = 0; i < one_hot.size(); i += 33) one_hot[i] = 1;
  expect_order_to_show(one_hot, 32);
}

TEST(Checksum, TwoWrongSignsDoNotCancel) {
  std::vector<float> floats(128);
  std::set seen{checksum(at::tensor(floats))};
  for (size_t one = 0; one < floats.size(); ++one) {
    for (size_t other = 0; other <= one; ++other) {
      floats[one] = floats[other] = -0.0F;
      ASSERT_TRUE(seen.insert(checksum(at::tensor(floats))).second) << one << " " << other;
      floats[one] = floats[other] = 0;
    }
  }
}

TEST(Checksum, IsEqualOnEveryDevice) {
  const auto device = cases::open_test_device();
  if (!device->id().is_cpu() && !device->id().is_cuda()) GTEST_SKIP() << "it has no collectives";
  const at::Tensor floats = at::tensor(normal_floats(3 * 65536));
  for (const int count : {1, 3}) {
    EXPECT_EQ(checksums_by_libtorch(floats.to(device->id()), count), checksums(floats, count));
  }
  EXPECT_EQ(checksums(floats, 3)[1], checksum(floats.chunk(3)[1]));
}

TEST(Checksum, AFingerprintTellsNanFromNumbersButNotFromOtherNans) {
  const auto with = [](float first) {
    std::vector<float> floats = normal_floats(32);
    floats[0] = first;
    return fingerprint(at::tensor(floats));
  };
  EXPECT_EQ(with(NAN), with(-NAN));
  EXPECT_NE(with(NAN), with(0));
}

}  // namespace
}  // namespace lockstep::ranks
