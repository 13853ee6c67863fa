#pragma once

#include "train/training.h"

namespace lockstep {

/// An empty record if no check of the item has one.
template <typename Details>
Details details_of(const Item& item) {
  const auto* found = item.details<Details>();
  return found == nullptr ? Details{} : *found;
}

}  // namespace lockstep
