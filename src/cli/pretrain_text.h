#pragma once

// What pretrain says about a run, as lines without their ends.

#include <string>
#include <vector>

#include "lockstep/run.h"
#include "run/watcher.h"

namespace lockstep::cli {

/// For `--list`: one line a model, starting with its name.
std::vector<std::string> zoo_lines(const std::vector<ModelDefinition>& zoo);

std::string opening_line(const Manifest& run);
std::string model_line(const Item& model, size_t name_width);
std::string burn_in_line(const BurnInRecord& burn_in);
std::string verdict_line(const run::Outcome& outcome);

}  // namespace lockstep::cli
