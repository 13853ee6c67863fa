#pragma once

// The operators that compositions use to move over a lattice.

#include "ops/pass.h"

namespace lockstep {

/// From the lines of one axis to those of another, with zeros at absent cells.
Value regroup(Value x, Axis from, Axis to);

/// x, in row-major order, summed over the lattice's other axes and divided by the number of present
/// cells there (at least 1). One line for each time step of each sample.
Value axis_mean(Value x, Axis axis);

/// With K = softmax(query·keyᵀ/√width + bias): K·(x·mask) / (K·mask) along every line of the axis.
/// `query` and `key` have the rows of `axis_mean`.
Value attend_along_axis(Value x, Value query, Value key, const Param& bias, Axis axis);

/// For each position of an axis, how many cells are present there, or 1 if none.
std::vector<float> present_counts(const Grid& grid, Axis axis);

}  // namespace lockstep
