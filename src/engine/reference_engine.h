#pragma once

#include "engine/engine.h"

namespace lockstep::engine {

/// The most positions in a line of any value that the last forward pass observed. The engine must
/// be of the reference path.
int longest_line(const Engine& engine);

}  // namespace lockstep::engine
