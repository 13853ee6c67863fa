#include "lockstep/random.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include "lockstep/zoo.h"

namespace lockstep {
namespace {

TEST(RandomStream, FollowsLibTorchsNormalsFromTensorToTensor) {
  const at::Generator generator = at::detail::createCPUGenerator(20260803);
  RandomStream stream(20260803);
  for (const int count : {16, 17, 31, 1152, 1000}) {
    const at::Tensor theirs = at::randn({count}, generator);
    std::vector<float> ours(count);
    stream.fill_normal(ours);
    // LibTorch's own scalar and vector code differ by this much.
    for (int i = 0; i < count; ++i) ASSERT_NEAR(ours[i], theirs.data_ptr<float>()[i], 2.3e-6);
  }
}

TEST(RandomStream, AShortTensorIsTheStartOfABlock) {
  std::vector<float> block(16);
  std::vector<float> five(5);
  RandomStream(3).fill_normal(block);
  RandomStream(3).fill_normal(five);
  EXPECT_EQ(five, std::vector(block.begin(), block.begin() + 5));
}

TEST(RandomStream, DrawsTheSparseLattice) {
  const Lattice lattice = preset_zoo("small").front().lattice;
  std::string cells;
  for (const float present : lattice.mask()) cells += present == 1 ? '1' : '0';
  EXPECT_EQ(cells, "111011101111111101111111101111100110101111100110");
}

}  // namespace
}  // namespace lockstep
