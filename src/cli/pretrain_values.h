#pragma once

// The values of pretrain's flags, from text. Each function throws `Error`, naming the flag.

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/zoo.h"

namespace lockstep::cli {

/// Decimal, as Python reads it: 010 is ten, and 1_000 a thousand.
int64_t parse_integer(const std::string& flag, const std::string& text, int64_t least,
                      int64_t most);

/// The position of `text` among `choices`.
size_t parse_choice(const std::string& flag, const std::string& text,
                    const std::vector<std::string>& choices);

/// Seconds, from a number with an optional s, m, h or d.
double parse_duration(const std::string& text);

/// Checks the spelling only: whether the device is present is for `open_device`.
std::string parse_device(const std::string& text);

/// The models that a comma-separated list names, in the zoo's order.
std::vector<ModelDefinition> select_models(std::vector<ModelDefinition> zoo,
                                           const std::string& only);

}  // namespace lockstep::cli
