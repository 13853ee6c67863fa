#pragma once

// The checks that the host computes cannot afford all of a large Llama. They take its first layers
// and words, with the weights that the whole model has for those.

#include <optional>
#include <string>

#include "engine/engine.h"

namespace lockstep::training {

struct CheckedPart {
  ModelDefinition definition;
  std::string text;  // "2 of 16 layers and 8192 of 32000 words"
  double share = 1;  // of the parameters
  Model model;       // whose values are the last that the whole model had
  Values starting;
};

/// Nothing where the checks take the whole model.
std::optional<CheckedPart> checked_part(const ModelDefinition& row, const Model& whole,
                                        const Values& starting);

/// The numbers of `whole`, which `engine` holds, for the parameters that `part` has.
engine::Reals read_part(engine::Engine& engine, engine::Quantity quantity, const Model& whole,
                        const Model& part);

}  // namespace lockstep::training
