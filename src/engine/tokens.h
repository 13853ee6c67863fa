#pragma once

#include <span>

#include "lockstep/random.h"
#include "ops/grid.h"

namespace lockstep::engine {

/// Three lists, with an entry for each position: its token, the next token, and its link. A link is
/// the next position with the same token, or the number of positions if there is none. It is
/// negative unless this is the token's first.
void fill_tokens(const Grid& grid, RandomStream& stream, std::span<float> batch);

}  // namespace lockstep::engine
