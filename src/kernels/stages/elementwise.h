#pragma once

#include "kernels/math/activations.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// out = a + b. An absent operand counts as zeros.
struct Add {
  Matrix a, b, out;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows left = team.rows(a);
    const Rows right = team.rows(b);
    const Rows to = team.rows(out);
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      lanes.store(to[row],
                  lanes.load_if(a.present(), left[row]) + lanes.load_if(b.present(), right[row]));
    });
  }
};

/// out = factor·kind(in), or kind(in) without a factor. Saves the slopes for `ChainRule`.
struct Activate {
  Matrix in, factor, out, in_slope, factor_slope;
  Activation kind;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows x = team.rows(in);
    const Rows factors = team.rows(factor);
    const Rows y = team.rows(out);
    const Rows x_slopes = team.rows(in_slope);
    const Rows factor_slopes = team.rows(factor_slope);
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      const auto scale = lanes.load_if(factor.present(), factors[row]);
      auto result = activate(kind, lanes.load(x[row]));
      if (factor.present()) {
        lanes.store(factor_slopes[row], result.value);
        result = {result.value * scale, result.slope * scale};
      }
      lanes.store(y[row], result.value);
      lanes.store(x_slopes[row], result.slope);
    });
  }
};

/// The gradients of `Activate`.
struct ChainRule {
  Matrix d_out, in_slope, factor_slope, d_in, d_factor;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Rows dy = team.rows(d_out);
    const Rows x_slopes = team.rows(in_slope);
    const Rows factor_slopes = team.rows(factor_slope);
    const Rows dx = team.rows(d_in);
    const Rows d_factors = team.rows(d_factor);
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      const auto gradient = lanes.load(dy[row]);
      const auto other_slope = lanes.load_if(d_factor.present(), factor_slopes[row]);
      lanes.store(dx[row], gradient * lanes.load(x_slopes[row]));
      if (d_factor.present()) lanes.store(d_factors[row], gradient * other_slope);
    });
  }
};

}  // namespace lockstep::kernels
