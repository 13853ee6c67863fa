#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/weights.h"

namespace lockstep {

/// The cells that a model works on, at each time step. Any rank from 0 up.
class Lattice {
 public:
  static constexpr int kMostAxes = 8;
  static constexpr int kMostCells = 1 << 20;

  Lattice() = default;
  /// `present` has one flag a cell, row-major, or is empty for a dense lattice. Throws `Error`.
  explicit Lattice(Shape shape, const std::vector<bool>& present = {});

  /// A cell is present where a uniform draw exceeds `absent_share`; the first always is.
  static Lattice random(Shape shape, double absent_share, uint32_t seed);

  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int cells() const { return static_cast<int>(mask_.size()); }
  /// 1 at present cells and 0 elsewhere, row-major.
  const std::vector<float>& mask() const { return mask_; }
  std::vector<int> present_cells() const;

 private:
  Shape shape_;
  std::vector<float> mask_{1.0F};
};

}  // namespace lockstep
