#pragma once

#include "ops/fused/pass.h"

namespace lockstep {

/// A parameter seen as the (outputs, inputs) weight of a linear map.
struct WeightView {
  Param param;
  int outputs;
  int inputs;
  IndexMap order;  // empty if the parameter is stored that way

  int position(int output, int input) const {
    return order ? order(output, input) : output * inputs + input;
  }
  bool snaps(const FusedPass& pass) const { return pass.snaps(std::min(inputs, outputs)); }
  /// (inputs, outputs), as the forward product reads it. May emit a stage.
  kernels::Rows transposed(FusedPass& pass) const;
  /// (outputs, inputs), as the backward product reads it. May emit a stage.
  kernels::Rows plain(FusedPass& pass) const;
  /// Emits d_outᵀ·in as the parameter's gradient.
  void sum_gradient(FusedPass& pass, Value rows, const Buffer& d_out, const Buffer& in) const;
};

/// Emits out = bias + in·weight, over the rows of a space. The weight is from `WeightView`.
void multiply(FusedPass& pass, kernels::RowSpace rows, const Buffer& in, kernels::Rows weight,
              const float* bias, const Buffer& out);

Value fused_linear(FusedPass& pass, Value x, const WeightView& weight,
                   const std::optional<Param>& bias);

}  // namespace lockstep
