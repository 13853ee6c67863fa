#pragma once

// For a mixer that needs more than lockstep/ops.h: a way in and out of plain LibTorch operators.
// Such a model trains on the reference path.

#include <ATen/core/Tensor.h>

#include "lockstep/ops.h"

namespace lockstep {

/// (lines, length, width), on the device and in the type of the pass.
at::Tensor tensor_of(Value x);
/// A parameter, within the pass of `like`.
at::Tensor tensor_of(const Param& param, Value like);
/// A (lines, length, width) tensor, within the pass of `like`.
Value value_of(const at::Tensor& tensor, Value like);

}  // namespace lockstep
