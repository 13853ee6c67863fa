#pragma once

#include "lockstep/training.h"

namespace lockstep::run {

/// Throws `Error`, with the memory that it needs, if a Llama cannot fit. It allocates none.
void check_memory(const ModelDefinition& definition, const TrainingSettings& settings,
                  const Device& device);

}  // namespace lockstep::run
