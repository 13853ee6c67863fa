#pragma once

#include <string>

#include "records/manifest.h"

namespace lockstep::results {

/// The bytes of a TensorBoard event file with the scalar `loss` at every step. Steps are spread
/// evenly over the model's training time, which ended `end_time` seconds after the Unix epoch.
std::string tensorboard_events(const Item& model, double end_time);

}  // namespace lockstep::results
