#pragma once

// The spelling of a zoo's row, which `definition_json` writes and `read_zoo` reads.

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/zoo.h"

namespace lockstep {

inline constexpr std::array<std::pair<const char*, int ModelDefinition::*>, 5> kSizeKeys = {{
    {"width", &ModelDefinition::width},
    {"depth", &ModelDefinition::depth},
    {"state", &ModelDefinition::state},
    {"head_width", &ModelDefinition::head_width},
    {"heads", &ModelDefinition::heads},
}};

/// A Llama's `model` in a zoo, and its `mixer` in results.
inline constexpr const char* kLlama = "llama";

inline constexpr size_t kLlamaShapeKeys = 3;  // the others are no part of the model
inline constexpr std::array<std::pair<const char*, int Llama::*>, 6> kLlamaKeys = {{
    {"kv_heads", &Llama::kv_heads},
    {"hidden", &Llama::hidden},
    {"vocabulary", &Llama::vocabulary},
    {"steps", &Llama::steps},
    {"batch", &Llama::batch},
    {"t_len", &Llama::t_len},
}};

/// In the order of `Composition`.
inline std::vector<std::string> composition_names() {
  return {"scan", "cafa", "flatten"};
}

}  // namespace lockstep
