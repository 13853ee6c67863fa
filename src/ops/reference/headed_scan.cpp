#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {

Value headed_scan(const HeadedScan& in, const Param& skip) {
  // Pairs of positions within a block, and a state from block to block.
  constexpr int64_t kBlock = 32;
  const int64_t heads = in.rate.width;
  const auto blocks = [](Value x, int64_t width) {  // each (lines, heads or 1, block, width)
    return tensor_of(x).unflatten(-1, {-1, width}).transpose(1, 2).split(kBlock, 2);
  };
  const auto q = blocks(in.query, in.state);
  const auto k = blocks(in.key, in.state);
  const auto v = blocks(in.value, in.value.width / heads);
  const auto rate = blocks(in.rate, 1);
  const auto carry = blocks(in.carry, 1);
  const auto now = blocks(in.now, 1);
  const at::Tensor gain = tensor_of(skip, in.value).view({heads, 1, 1});
  at::Tensor state;  // (lines, heads, state, head width)
  std::vector<at::Tensor> y;
  for (size_t i = 0; i < v.size(); ++i) {
    const int64_t length = v[i].size(2);
    // kept[t, s] = exp(−rate[s+1] − … − rate[t])
    const at::Tensor kept = (-rate[i].expand({-1, -1, -1, length}).tril(-1).cumsum(2)).exp();
    const at::Tensor reach = kept * carry[i].mT();
    const at::Tensor own = now[i].expand({-1, -1, -1, length}).tril().triu();
    y.push_back((q[i].matmul(k[i].mT()) * (reach.tril(-1) + own)).matmul(v[i]) + gain * v[i]);
    if (v.size() == 1) break;
    const at::Tensor since_start = (-rate[i].cumsum(2)).exp();
    const at::Tensor added = k[i].mT().matmul(reach.narrow(2, length - 1, 1).mT() * v[i]);
    if (i > 0) y.back() = y.back() + since_start * q[i].matmul(state);
    state = i > 0 ? state * since_start.narrow(2, length - 1, 1) + added : added;
  }
  return value_of(at::cat(y, 2).transpose(1, 2).flatten(2), in.value);
}

}  // namespace lockstep::reference
