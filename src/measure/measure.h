#pragma once

// Timing after the trained weights have been read, when the engine is a scratch copy.

#include <string>
#include <vector>

#include "engine/stepper.h"
#include "records/item.h"

namespace lockstep::measure {

/// `samples` are the training loop's, in seconds a step. More are taken if they are too few, unless
/// other ranks shared its steps. The rates are those of `own_shards`, which this process computed.
/// The figures that concern the peak are left to `relate_to_peak`.
Speed measure_speed(engine::Stepper& stepper, const Values& weights, const Grid& grid,
                    std::vector<double> samples, int own_shards = 1, bool among_ranks = false);

/// A few steps of one shard each, without a graph, in the Trace Event format.
std::string trace_steps(engine::Stepper& stepper, const Values& weights,
                        const std::string& model_name);

}  // namespace lockstep::measure
