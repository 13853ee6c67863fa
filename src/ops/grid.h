#pragma once

#include "lockstep/lattice.h"

namespace lockstep {

/// The axis whose lines a value holds: 0 is time, then the lattice's axes.
using Axis = int;
/// In place of an axis: one line a sample, of its present cells in row-major order.
inline constexpr Axis kFlattened = -1;

/// The positions of one batch: (batch, time, *lattice).
struct Grid {
  int batch = 1;
  int t_len = 1;
  Lattice lattice;
  int vocabulary = 0;  // if not 0, each position holds a token, and not a number

  int rows() const { return batch * t_len * lattice.cells(); }
  /// Of a batch, as engines are fed it; see engine/batches.h.
  int floats() const { return vocabulary > 0 ? 3 * rows() : rows(); }
  /// Its lines are the positions in row-major order.
  Axis last_axis() const { return lattice.rank(); }

  int length(Axis axis) const {
    if (axis == kFlattened) return t_len * static_cast<int>(lattice.present_cells().size());
    return axis == 0 ? t_len : static_cast<int>(lattice.shape()[axis - 1]);
  }
  int lines(Axis axis) const { return axis == kFlattened ? batch : rows() / length(axis); }
  /// How many rows apart, in row-major order, neighbours along an axis are.
  int stride(Axis axis) const {
    int rows_apart = 1;
    for (Axis later = axis + 1; later <= last_axis(); ++later) rows_apart *= length(later);
    return rows_apart;
  }
};

}  // namespace lockstep
