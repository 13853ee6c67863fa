#include "lockstep/lattice.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "lockstep/error.h"
#include "lockstep/random.h"

namespace lockstep {

Lattice::Lattice(Shape shape, const std::vector<bool>& present) : shape_(std::move(shape)) {
  if (rank() > kMostAxes) throw Error(fmt::format("a lattice has at most {} axes", kMostAxes));
  int64_t count = 1;
  for (const int64_t length : shape_) {
    if (length < 1) throw Error("every axis of a lattice has at least one cell");
    if (length > kMostCells / count) {
      throw Error(fmt::format("a lattice has at most {} cells", kMostCells));
    }
    count *= length;
  }
  mask_.assign(count, 1.0F);
  if (present.empty()) return;
  if (present.size() != mask_.size()) {
    throw Error(fmt::format("the mask has {} cells but the lattice {}", present.size(), count));
  }
  std::copy(present.begin(), present.end(), mask_.begin());
  if (present_cells().empty()) throw Error("the mask leaves no cell present");
}

Lattice Lattice::random(Shape shape, double absent_share, uint32_t seed) {
  Lattice lattice(std::move(shape));
  RandomStream stream(seed);
  for (float& cell : lattice.mask_) cell = stream.uniform() > absent_share ? 1.0F : 0.0F;
  lattice.mask_[0] = 1.0F;
  return lattice;
}

std::vector<int> Lattice::present_cells() const {
  std::vector<int> present;
  for (int cell = 0; cell < cells(); ++cell) {
    if (mask_[cell] != 0.0F) present.push_back(cell);
  }
  return present;
}

}  // namespace lockstep
