#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::engine {

/// Lets engine.h name a tensor, though the fused path compiles without LibTorch's headers.
struct FlatTensor {
  at::Tensor floats;
};

}  // namespace lockstep::engine
