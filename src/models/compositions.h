#pragma once

#include "lockstep/mixer.h"

namespace lockstep {

/// The layers of a model, under `scope`. Their input and output are in row-major order.
Mixer compose(const ParameterScope& scope, const ModelDefinition& definition);

}  // namespace lockstep
