#include "opbench/fused_attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros_like.h>

#include <bit>

#include "core/round_up.h"
#include "ops/fused/block_attention.h"

namespace lockstep::opbench {
namespace {

/// From (batch, heads, length, head_width).
at::Tensor by_position(const at::Tensor& x) {
  const at::Tensor rows = x.detach().transpose(1, 2).flatten(0, 1);
  const int64_t spare = round_up(rows.size(0), kernels::kBlockRows) - rows.size(0);
  return at::constant_pad_nd(rows, {0, 0, 0, 0, 0, spare}).contiguous();
}

Buffer buffer_of(const at::Tensor& rows) {
  const auto width = static_cast<int>(rows.size(1) * rows.size(2));
  return {-1, static_cast<float*>(rows.data_ptr()), 0, width, width / 2, true};
}

}  // namespace

FusedAttention::FusedAttention(const ShapedPass& pass, kernels::Runner& runner)
    : runner_(runner), batch_(pass.operands()[0].size(0)), length_(pass.operands()[0].size(2)) {
  const Tensors& operands = pass.operands();
  const auto width = static_cast<int>(operands[0].size(3));
  if (operands[0].scalar_type() != at::kBFloat16)
    throw NoFusedKernel("our causal attention is in bf16 only");
  if (width < 16 || width > 128 || !std::has_single_bit(static_cast<unsigned>(width)))
    throw NoFusedKernel("our causal attention takes heads of 16, 32, 64 or 128");
  if (batch_ * length_ > (1 << 20))
    throw NoFusedKernel("our causal attention takes at most 2^20 positions");
  for (const at::Tensor& operand : operands) heads_.push_back(operand.size(1));
  in_ = by_position(at::cat(operands, 1));
  d_in_ = at::zeros_like(in_);
  d_out_ = by_position(pass.output_gradient());
  out_ = at::zeros_like(d_out_);
  program_ = std::make_unique<kernels::Program>(runner, [&](kernels::Recorder& recorder) {
    FusedPass fused({}, width, /*snaps=*/true, recorder, {}, /*observing=*/false);
    const BlockAttention attention(
        fused, {static_cast<int>(batch_), static_cast<int>(length_)},
        {width, static_cast<int>(heads_[0]), static_cast<int>(heads_[1])},
        BlockAttention::Form::kCausal);
    attention.forward({buffer_of(in_)}, buffer_of(out_));
    fused.on_backward(
        [&] { attention.backward(buffer_of(out_), buffer_of(d_out_), {buffer_of(d_in_)}); });
    fused.record_backward();
  });
}

void FusedAttention::run(kernels::Part part) const {
  for (const kernels::Program::Entry& entry : program_->launches()) {
    if (entry.part == part) runner_.launch(entry.launch);
  }
}

Tensors FusedAttention::results() const {
  Tensors all = d_in_.split_with_sizes(heads_, 1);
  all.insert(all.begin(), out_);
  for (at::Tensor& rows : all)
    rows = rows.narrow(0, 0, batch_ * length_).unflatten(0, {batch_, length_}).transpose(1, 2);
  return all;
}

}  // namespace lockstep::opbench
