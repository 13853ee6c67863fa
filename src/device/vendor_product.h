#pragma once

#include <c10/core/Device.h>

#include "kernels/stages/snap.h"

namespace lockstep {

/// Through LibTorch's `mm`, so that it takes the very kernels that users' training takes.
void multiply_by_vendor(const kernels::SnappedProduct& product, c10::Device device);

}  // namespace lockstep
