#pragma once

#include "kernels/tile.h"

namespace lockstep::kernels {

/// out (rows, columns) = bias + in (rows, depth) · weight (depth, columns).
struct MatrixProduct {
  Matrix in, out;
  Rows weight;
  const float* bias;  // may be null
  int depth, columns;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.multiply({team.rows(in), weight, bias, team.rows(out), team.tile.rows, columns, depth});
  }
};

}  // namespace lockstep::kernels
