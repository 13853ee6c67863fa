#pragma once

// How a GPU reads the (depth, columns) weights of a product. A narrow team in fp32 has one row of
// `Rows` for each 32 columns, laid out as (depth/4, 32, 4). A thread then gets four steps of its
// column in one load.

#include "kernels/math/portable.h"

namespace lockstep::kernels {

inline constexpr int kPanelColumns = 32;

constexpr int panel_count(int columns) {
  return (columns + kPanelColumns - 1) / kPanelColumns;
}
constexpr int panel_floats(int depth) {
  return (depth + 3) / 4 * 4 * kPanelColumns;
}
/// The step and the column within its panel that position `i` of a panel holds.
constexpr int panel_step(int i) {
  return i / (4 * kPanelColumns) * 4 + i % 4;
}
constexpr int panel_column(int i) {
  return i / 4 % kPanelColumns;
}

/// A snapped operand has a row for each run, with this many pairs of bf16 for each column. Columns
/// come in whole groups, which are a warp's rows in cuda/block_products.cuh.
inline constexpr int kRunWords = 32;
inline constexpr int kRunBytes = 4 * kRunWords;
inline constexpr int kSnappedGroup = 16;

/// Of an operand that was laid out for a product. A CPU keeps plain rows.
constexpr int floats_per_column(bool snapped) {
  return kOnGpu && snapped ? kRunWords : 1;
}

}  // namespace lockstep::kernels
