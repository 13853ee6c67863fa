#include "ops/fused/block_attention.h"

#include <cmath>

#include "core/round_up.h"
#include "ops/decoder_ops.h"

namespace lockstep {

using kernels::kBlockRows;

BlockAttention::BlockAttention(FusedPass& pass, kernels::RowSpace space, Heads heads, Form form)
    : pass_(&pass),
      space_(space),
      rows_(round_up(space.rows(), kBlockRows)),
      heads_(heads),
      causal_(form != Form::kWhole),
      circle_(form == Form::kCausalAndRotary ? circle_on_device() : kernels::Circle{}),
      snapped_(room_for_blocks(all_heads())) {}

void BlockAttention::forward(const Inputs& in, const Buffer& out) const {
  pass_->emit(blocks(rows_, all_heads(), kBlockRows),
              kernels::SnapBlocks{in_heads(in),
                                  use(snapped_, all_heads()),
                                  circle_,
                                  space_.rows(),
                                  circle_.length > 0 ? heads_.of_queries + heads_.of_keys : 0,
                                  {},
                                  {}});
  const kernels::BlockInputs all = inputs();
  pass_->emit(blocks(all.tiles(), heads_.of_queries), kernels::AttendBlocks{all, in_heads({out})});
}

void BlockAttention::backward(const Buffer& out, const Buffer& d_out, const Inputs& d_in) const {
  const int queries = heads_.of_queries;
  const Buffer d_snapped = room_for_blocks(queries);
  pass_->emit(blocks(rows_, queries, kBlockRows),
              kernels::SnapBlocks{in_heads({d_out}), use(d_snapped, queries), circle_,
                                  space_.rows(), 0, in_heads({out}), use(snapped_, all_heads())});
  const auto emit = [&]<bool kOwnKeys>() {
    const kernels::BlockInputs all = inputs();
    pass_->emit(blocks(all.tiles(), kOwnKeys ? heads_.of_keys : queries),
                kernels::AttendBlocksBackward<kOwnKeys>{all, use(d_snapped, queries), circle_,
                                                        in_heads(d_in)});
  };
  emit.operator()<true>();
  emit.operator()<false>();
}

kernels::Heads BlockAttention::in_heads(const Inputs& matrices) const {
  kernels::Heads cut{{}, {}, heads_.width, heads_.of_queries, space_.rows()};
  if (matrices[0].is_bf16) {
    cut.numbers = pass_->use_bf16(matrices[0]);
  } else {
    std::ranges::transform(matrices, cut.floats,
                           [&](const Buffer& x) { return pass_->use_whole(x); });
  }
  return cut;
}

kernels::Circle BlockAttention::circle_on_device() const {
  const int positions = space_.length + kBlockRows;
  const float*& points = pass_->circles()[heads_.width];
  if (points == nullptr) {
    const std::vector<double> by_position = position_circle(space_.length, heads_.width);
    std::vector<float> turned(static_cast<size_t>(heads_.width) * positions);
    for (int i = 0; std::cmp_less(i, turned.size()); ++i) {
      turned[i] = static_cast<float>(
          by_position[i % positions % space_.length * heads_.width + i / positions]);
    }
    points = pass_->recorder().table(turned);
  }
  return {{const_cast<float*>(points), positions}, space_.length};
}

Buffer BlockAttention::room_for_blocks(int count) const {
  return pass_->recorder().allocate_bf16(int64_t{rows_} / kBlockRows * count,
                                         kernels::SnappedHeads::row_numbers(heads_.width));
}

kernels::BlockInputs BlockAttention::inputs() const {
  return {use(snapped_, all_heads()),
          rows_,
          space_.length,
          heads_.of_queries,
          heads_.of_keys,
          std::min(space_.lines, rows_ / kBlockRows),
          static_cast<float>(1 / std::sqrt(heads_.width)),
          causal_};
}

kernels::Placement BlockAttention::blocks(int count, int parts, int granule) const {
  using enum kernels::Kernel;
  const int width = heads_.width;
  return {.space = {count, 1},
          .granule = granule,
          .parts = parts,
          .kernel = width == 16   ? kBlocksOf16
                    : width == 32 ? kBlocksOf32
                    : width == 64 ? kBlocksOf64
                                  : kBlocksOf128};
}

}  // namespace lockstep
