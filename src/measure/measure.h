#pragma once

// Timing after the trained weights have been read, when the engine is a scratch copy.

#include <string>
#include <vector>

#include "engine/stepper.h"

namespace lockstep::measure {

/// `samples` are the training loop's, in seconds a step. More are taken if they are too few.
/// The figures that concern the peak are left to `relate_to_peak`.
Speed measure_speed(engine::Stepper& stepper, const Values& weights, const Grid& grid,
                    std::vector<double> samples);

/// A few steps without a graph, in the Trace Event format.
std::string trace_steps(engine::Stepper& stepper, const Values& weights,
                        const std::string& model_name);

}  // namespace lockstep::measure
