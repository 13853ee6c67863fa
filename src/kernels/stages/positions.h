#pragma once

#include "kernels/tile.h"

namespace lockstep::kernels {

/// Turns features i and i + half of each head by their position's angle; or with a `direction` of
/// −1 turns them back, which is the gradient.
struct TurnByPosition {
  Matrix in, out;
  Matrix circle;  // (length, 2·half): the cosines, then the sines
  int heads, half, length;
  float direction;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each(team.tile.rows, heads, [&](int row, int head) {
      const float* const point = circle.at((team.tile.first_row + row) % length);
      const float* const from = team.rows(in).at(row) + 2 * half * head;
      float* const to = team.rows(out).at(row) + 2 * half * head;
      team.across(half, [&](auto lanes) {
        const auto cos = lanes.load(point);
        const auto sin = lanes.load(point + half) * direction;
        const auto x = lanes.load(from);
        const auto y = lanes.load(from + half);
        lanes.store(to, mul_add(x, cos, -(y * sin)));
        lanes.store(to + half, mul_add(x, sin, y * cos));
      });
    });
  }
};

}  // namespace lockstep::kernels
