// References for the three Mambas.

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <numbers>

#include "ops/reference.h"
#include "ops/reference_pass.h"

namespace lockstep::reference {

Value selective_scan(Value u, Value delta, Value b, Value c, const Param& log_rate,
                     const Param& skip) {
  // Per position: steps and drives are (lines, 1, width), into and out_of (lines, state, 1).
  const auto steps = tensor_of(delta).unsqueeze(2).unbind(1);
  const auto drives = (tensor_of(delta) * tensor_of(u)).unsqueeze(2).unbind(1);
  const auto into = tensor_of(b).unsqueeze(3).unbind(1);
  const auto out_of = tensor_of(c).unsqueeze(3).unbind(1);
  const at::Tensor rate = -tensor_of(log_rate, u).exp().t().contiguous();
  at::Tensor h;
  std::vector<at::Tensor> y;
  for (int t = 0; t < u.length; ++t) {
    h = t == 0 ? drives[t] * into[t] : (steps[t] * rate).exp() * h + drives[t] * into[t];
    y.push_back((h * out_of[t]).sum(1));
  }
  return value_of(at::stack(y, 1) + tensor_of(skip, u) * tensor_of(u), u);
}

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

Value rotate(Value x, const Param& bias, Value turn, Value delta) {
  const at::Tensor theta =  // (lines, length, heads, width/4)
      (std::numbers::pi * tensor_of(turn).unsqueeze(2) * tensor_of(delta).unsqueeze(3)).cumsum(1);
  const auto halves =
      (tensor_of(x).unsqueeze(2) + tensor_of(bias, x).view({delta.width, x.width})).chunk(2, -1);
  const auto pair = halves[0].unflatten(-1, {-1, 2}).unbind(-1);
  const at::Tensor cos = theta.cos();
  const at::Tensor sin = theta.sin();
  const at::Tensor turned =
      at::stack({pair[0] * cos - pair[1] * sin, pair[0] * sin + pair[1] * cos}, -1).flatten(3);
  return value_of(at::cat({turned, halves[1]}, -1).flatten(2), x);
}

}  // namespace lockstep::reference
