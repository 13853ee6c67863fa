#pragma once

// A decoder as in Llama 3, with the names of transformers' `LlamaForCausalLM`. See docs/llama.md.

#include "models/definition.h"
#include "models/model.h"

namespace lockstep {

inline constexpr int kLongestLlamaLine = 8192;

/// With the rate that suits its width.
ModelDefinition llama_row(std::string name, int width, int depth, int heads, const Llama& llama);

/// Adds its parameters under `root`, and returns its task. Throws `Error` on sizes that do not fit.
Task make_llama(const ParameterScope& root, const ModelDefinition& row);

}  // namespace lockstep
