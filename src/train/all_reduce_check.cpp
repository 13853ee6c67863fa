#include "train/all_reduce_check.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>

#include <array>

#include "core/statistics.h"
#include "core/stopwatch.h"
#include "ranks/checksum.h"
#include "train/disagreement.h"

namespace lockstep::training {
namespace {

constexpr int kRounds = 3;
// The operands repeat with this period: a prime, so that a misplaced block shows.
constexpr int64_t kPeriod = 1021;

/// The sum of the operands of the ranks from `first` up to `end`. No partial sum reaches 2²⁴.
at::Tensor operands(const RankGroup& group, int first, int end, int round, const at::Tensor& like) {
  const int64_t bound = (1 << 24) / group.size();
  std::vector<float> sums(kPeriod);
  for (int64_t rank = first; rank < end; ++rank) {
    for (int64_t i = 0; i < kPeriod; ++i) {
      sums[i] += static_cast<float>(ranks::mix(std::array<int64_t, 3>{rank, i, round}) % bound);
    }
  }
  const at::Tensor period = at::tensor(sums).to(like.device());
  return period.repeat({like.numel() / kPeriod + 1}).narrow(0, 0, like.numel());
}

}  // namespace

double check_all_reduce(RankGroup& group, const at::Tensor& floats) {
  bool wrong = false;
  std::vector<double> seconds;
  for (int round = 0; round < kRounds; ++round) {
    floats.copy_(operands(group, group.rank(), group.rank() + 1, round, floats));
    group.any(false);  // so that all start together
    const Stopwatch clock;
    group.all_reduce(floats);
    seconds.push_back(clock.seconds());
    group.any(false);  // and none takes the cores of one that is still at it
    wrong = wrong || !floats.equal(operands(group, 0, group.size(), round, floats));
  }
  floats.zero_();

  RankFault fault{"all-reduce", std::nullopt, {}};
  const auto verdicts = group.gather({wrong ? 1 : 0});
  for (int rank = 0; rank < group.size(); ++rank) {
    if (verdicts[rank][0] != 0) fault.ranks.push_back(rank);
  }
  if (!fault.ranks.empty()) {
    blame(group, fault, " got a wrong sum of whole numbers from the backend's all-reduce");
  }
  return estimate_median(seconds).median;
}

}  // namespace lockstep::training
