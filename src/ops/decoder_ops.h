#pragma once

// The operators of a language model's layers. Their fused forms are in bf16; see docs/bf16.md.

#include "ops/pass.h"

namespace lockstep {

/// Rotary positions: features i and i + head_width/2 of each head turn together.
Value turn_by_position(Value x, int head_width);

/// Of `turn_by_position`, as (length, head_width): the cosines, and then the sines.
std::vector<double> position_circle(int length, int head_width);

/// As `attend`, but a position sees no later one. The keys and values may have fewer heads, each of
/// which serves consecutive heads of the queries. Heads are 64 or 128 wide.
Value attend_causally(Value query, Value key, Value value, int heads);

/// The weights of linear maps without biases.
struct GatedMlp {
  Param gate, up, down;
};

/// down(silu(gate(x))·up(x)).
Value gated_mlp(Value x, const GatedMlp& maps);

}  // namespace lockstep
