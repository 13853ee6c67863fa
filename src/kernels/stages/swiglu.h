#pragma once

#include "kernels/math/activations.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// out = silu(gate)·up. Given `d_out`, the gradients instead: that of `up` goes in `out`. All
/// results are bf16, and no slope is saved, since these are a model's widest rows.
struct Swiglu {
  TypedMatrix gate, up, d_out;
  Matrix out, d_gate;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const TypedRows gates(team, gate);
    const TypedRows ups(team, up);
    const TypedRows dy(team, d_out);
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      const auto silu = activate(Activation::kSilu, gates.load(lanes, row));
      auto factor = ups.load(lanes, row);
      if (d_gate.present()) {
        const auto gradient = dy.load(lanes, row);
        lanes.store(as_bf16(team.rows(d_gate).at(row)), gradient * factor * silu.slope);
        factor = gradient;
      }
      lanes.store(as_bf16(team.rows(out).at(row)), silu.value * factor);
    });
  }
};

}  // namespace lockstep::kernels
