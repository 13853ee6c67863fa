#pragma once

// The values of pretrain's flags. Give the validators to `transform`. All throw `Error`, naming
// the flag.

#include <CLI/CLI.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/zoo.h"

namespace lockstep::cli {

/// Not negative, and decimal as Python reads it: 010 is ten, and 1_000 a thousand.
CLI::Validator whole_number(const std::string& flag, int64_t least, int64_t most);

CLI::Validator one_of(const std::string& flag, const std::vector<std::string>& choices);

/// From a number with an optional s, m, h or d.
CLI::Validator seconds(const std::string& flag);

/// The models that a comma-separated list names, in the zoo's order.
std::vector<ModelDefinition> select_models(std::vector<ModelDefinition> zoo,
                                           const std::string& only);

}  // namespace lockstep::cli
