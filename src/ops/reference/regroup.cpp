#include <ATen/TensorOperators.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {
namespace {

/// Lines of an axis as (outer, length, inner, width), which flattens to row-major order.
at::Tensor unfold_lines(const at::Tensor& lines, const Grid& grid, Axis axis) {
  return lines.unflatten(0, {-1, grid.stride(axis)}).transpose(1, 2);
}

}  // namespace

Value regroup(Value x, Axis from, Axis to) {
  ReferencePass& pass = ReferencePass::of(*x.pass);
  const Grid& grid = pass.grid();
  const int64_t slabs = int64_t{grid.batch} * grid.t_len;
  const auto present = [&] {
    const std::vector<int> cells = grid.lattice.present_cells();
    return Shape(cells.begin(), cells.end());
  };
  const auto rank_among_present = [&] {  // anything at absent cells, which the mask clears
    Shape ranks(grid.lattice.cells());
    int64_t rank = 0;
    for (const int64_t cell : present()) ranks[cell] = rank++;
    return ranks;
  };

  at::Tensor cells = from == kFlattened ? tensor_of(x) : unfold_lines(tensor_of(x), grid, from);
  cells = cells.reshape({slabs, -1, x.width});
  if (from == kFlattened)
    cells = cells.index_select(1, pass.constants().indices("ranks", rank_among_present));
  cells = cells * pass.mask().view({-1, 1});
  if (to == kFlattened) {
    cells = cells.index_select(1, pass.constants().indices("present", present));
  } else {
    cells = cells.reshape({-1, grid.length(to), grid.stride(to), x.width}).transpose(1, 2);
  }
  return pass.wrap(cells.reshape({grid.lines(to), grid.length(to), x.width}).contiguous());
}

}  // namespace lockstep::reference
