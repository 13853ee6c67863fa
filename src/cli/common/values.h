#pragma once

// The values of flags. Give the validators to `transform`. All throw `Error`, naming
// the flag.

#include <CLI/CLI.hpp>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace lockstep::cli {

/// Not negative, and decimal as Python reads it: 010 is ten, and 1_000 a thousand.
CLI::Validator whole_number(const std::string& flag, int64_t least, int64_t most);

CLI::Validator one_of(const std::string& flag, const std::vector<std::string>& choices);

/// From a number with an optional s, m, h or d.
CLI::Validator seconds(const std::string& flag);

/// Those of `names` that `--only` lists, with commas between. `noun` is "model" or "probe".
std::set<std::string> select_names(const std::string& only, const std::vector<std::string>& names,
                                   const char* noun);

}  // namespace lockstep::cli
