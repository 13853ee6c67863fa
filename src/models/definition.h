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

/// In the order of `Composition`.
inline std::vector<std::string> composition_names() {
  return {"scan", "cafa", "flatten"};
}

}  // namespace lockstep
