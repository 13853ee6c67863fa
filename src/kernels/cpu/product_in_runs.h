#pragma once

// A product that snaps its own operands, run by run. See `Product::snaps`.

#include "kernels/cpu/product.h"
#include "kernels/math/snap.h"

namespace lockstep::kernels::cpu {

/// The sum runs down the columns of a run of (steps, count).
template <class Isa>
__attribute__((noinline, flatten)) void snap_columns(Rows from, int steps, int count, Rows to) {
  for (int column = 0; column < count; column += kLanes) {
    const Lanes<Isa> lanes{column, smaller(kLanes, count - column)};
    Vec<Isa> peak = 0.0F;
    for (int k = 0; k < steps; ++k) peak = greater_of(peak, magnitude(lanes.load(from.at(k))));
    const Vec<Isa> shift = shift_by_peak(peak);
    for (int k = 0; k < steps; ++k)
      lanes.store(to[k], round_to_bf16(snap(lanes.load(from.at(k)), shift)));
  }
}

/// The sum runs along the rows of a run of (count, steps).
template <class Isa>
__attribute__((noinline, flatten)) void snap_rows(Rows from, int count, int steps, Rows to) {
  const Lanes<Isa> whole{0, kLanes};
  const auto across = [&](auto f) {
    for (int k = 0; k < steps; k += kLanes) f(Lanes<Isa>{k, smaller(kLanes, steps - k)});
  };
  // Sixteen rows at once, so that one transposition finds all their peaks.
  for (int first = 0; first < count; first += kLanes) {
    const int rows = smaller(kLanes, count - first);
    alignas(64) float peaks[kLanes * kLanes];
    for (int i = 0; i < rows; ++i) {
      Vec<Isa> peak = 0.0F;
      across([&](auto lanes) { peak = greater_of(peak, magnitude(lanes.load(from[first + i]))); });
      whole.store(peaks + i * kLanes, peak);
    }
    Vec<Isa> by_row[kLanes];
    Lanes<Isa>{0, rows}.load_transposed({peaks, kLanes}, kLanes, by_row);
    for (int i = 1; i < kLanes; ++i) by_row[0] = greater_of(by_row[0], by_row[i]);
    alignas(64) float shifts[kLanes];
    whole.store(shifts, shift_by_peak(by_row[0]));
    for (int i = 0; i < rows; ++i) {
      across([&](auto lanes) {
        lanes.store(to[first + i], round_to_bf16(snap(lanes.load(from[first + i]), shifts[i])));
      });
    }
  }
}

/// With `p.chunk` set, the product is one chunk, which is added to the output.
template <class Isa, bool kTransposed>
__attribute__((noinline)) void multiply_in_runs(const Product& p) {
  // Of the output at once. Each operand is snapped anew for each such block of the other.
  constexpr int kRows = 96;
  constexpr int kColumns = 128;
  alignas(64) float room[(kRows + kColumns) * kRunSteps + kRows * kColumns];
  const Rows left{room, kTransposed ? kRows : kRunSteps};
  const Rows snapped{room + kRows * kRunSteps, kColumns};
  const Rows sums = snapped.from_row(kRunSteps);
  for (int row = 0; row < p.rows; row += kRows) {
    for (int column = 0; column < p.columns; column += kColumns) {
      const int rows = smaller(kRows, p.rows - row);
      const int columns = smaller(kColumns, p.columns - column);
      for (int k = 0; k < p.depth; k += kRunSteps) {
        const int steps = smaller(kRunSteps, p.depth - k);
        const Rows right = p.right.from_row(k).from_column(column);  // weights come snapped
        if constexpr (kTransposed) {
          snap_columns<Isa>(right, steps, columns, snapped);
          snap_columns<Isa>(p.left.from_row(k).from_column(row), steps, rows, left);
        } else {
          snap_rows<Isa>(p.left.from_row(row).from_column(k), rows, steps, left);
        }
        multiply<Isa, kTransposed>(
            {left, kTransposed ? snapped : right, nullptr, sums, rows, columns, steps, k});
      }
      for (int i = 0; i < rows; ++i) {
        float* const out = p.out.at(row + i);
        const float* const start = p.chunk > 0 ? out : p.start;
        for (int j = 0; j < columns; j += kLanes) {
          const Lanes<Isa> lanes{column + j, smaller(kLanes, columns - j)};
          lanes.store(out, lanes.load_if(start != nullptr, start) +
                               Lanes<Isa>{j, lanes.count}.load(sums[i]));
        }
      }
    }
  }
}

}  // namespace lockstep::kernels::cpu
