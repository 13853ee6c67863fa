#pragma once

// Where two trainings that must have equal bits first part.

#include <optional>
#include <string>
#include <vector>

#include "records/item.h"

namespace lockstep::checks {

struct BitDifference {
  int64_t step = 0;  // from 0
  std::string text;  // such as "at step 17: the loss is 0.5, not 0.25"
};

/// Among the losses that both hold. Two that are not finite are alike.
std::optional<BitDifference> first_loss_difference(const std::vector<double>& got,
                                                   const std::vector<double>& want);

/// In the order of computation: the starting weights, the losses, the final weights, their output.
std::optional<BitDifference> first_difference(const Training& got, const Training& want);

/// Equal for trainings that have no such difference, unless a tool has rounded their figures.
std::string bits_of(const Training& training);

}  // namespace lockstep::checks
