#pragma once

#include "kernels/panels.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// out (rows, columns) = bias + in (rows, depth) · weight (depth, columns).
struct MatrixProduct {
  Matrix in, out;
  Rows weight;
  const float* bias;  // may be null
  int depth, columns;
  int part_columns;  // of each of the teams that share a tile
  bool snaps;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const Span own = piece(team.tile.part, part_columns, columns);
    team.multiply({.left = team.rows(in),
                   .right = weight.from_column(own.first * floats_per_column(snaps)),
                   .start = bias == nullptr ? nullptr : bias + own.first,
                   .out = team.rows(out).from_column(own.first),
                   .rows = team.tile.rows,
                   .columns = own.count,
                   .depth = depth,
                   .snaps = snaps});
  }
};

}  // namespace lockstep::kernels
