#pragma once

#include "ranks/group.h"

namespace lockstep::training {

/// Holds the backend's own all-reduce to sums of whole numbers, which are exact in any order, and
/// returns the seconds that it takes. Leaves `floats` zeroed. Throws `Disagreement`.
double check_all_reduce(RankGroup& group, const at::Tensor& floats);

}  // namespace lockstep::training
