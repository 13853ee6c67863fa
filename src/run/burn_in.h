#pragma once

#include <cstdint>
#include <string>

#include "lockstep/run.h"

namespace lockstep::run {

bool asks_for_burn_in(const RunSettings& settings);
bool needs_another_pass(const RunSettings& settings, const BurnInRecord& so_far);

/// Empty if pass number `pass` of a model gave every bit of the first; otherwise the model's error.
std::string pass_difference(const ModelRecord& first, const ModelRecord& again, int64_t pass);

}  // namespace lockstep::run
