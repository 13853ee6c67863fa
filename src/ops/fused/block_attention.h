#pragma once

#include <array>

#include "ops/fused/pass.h"

namespace lockstep {

/// Attention in exact products of blocks.
class BlockAttention {
 public:
  struct Heads {
    int width, of_queries, of_keys;
  };

  enum class Form { kWhole, kCausal, kCausalAndRotary };

  BlockAttention(FusedPass& pass, kernels::RowSpace space, Heads heads, Form form);

  /// The queries, keys and values: side by side in one matrix of bf16, or three alike of fp32.
  using Inputs = std::array<Buffer, 3>;

  void forward(const Inputs& in, const Buffer& out) const;
  void backward(const Buffer& out, const Buffer& d_out, const Inputs& d_in) const;

 private:
  int all_heads() const { return heads_.of_queries + 2 * heads_.of_keys; }
  kernels::Circle circle_on_device() const;
  Buffer room_for_blocks(int count) const;
  kernels::SnappedHeads use(const Buffer& snapped, int count) const {
    return {pass_->use_bf16(snapped), count, heads_.width};
  }
  kernels::Heads in_heads(const Inputs& matrices) const;
  kernels::BlockInputs inputs() const;
  kernels::Placement blocks(int count, int parts, int granule = 1) const;

  FusedPass* pass_;
  kernels::RowSpace space_;
  int rows_;  // in whole blocks
  Heads heads_;
  bool causal_;
  kernels::Circle circle_;
  Buffer snapped_;
};

}  // namespace lockstep
