#pragma once

#include <optional>

#include "lockstep/weights.h"

namespace lockstep::compare {

/// Over the model's floating-point tensors. The head is left out, as it is from the weight norms.
struct WeightDistance {
  double relative_l2;  // |left - right| / |left|
  double largest;      // absolute
};

/// Nothing unless both sides have tensors of the same names, types and shapes.
std::optional<WeightDistance> weight_distance(const Weights& left, const Weights& right);

/// The L2 norm of the same tensors.
double weight_norm(const Weights& weights);

bool all_finite(const Weights& weights);

}  // namespace lockstep::compare
