#include <ATen/TensorOperators.h>

#include <cmath>

#include "ops/lattice_ops.h"
#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {
namespace {

/// A value in row-major order as (time steps of all samples, outer, length, inner, width).
at::Tensor around_axis(const at::Tensor& x, const Grid& grid, Axis axis, int64_t slabs,
                       int64_t width) {
  return x.reshape({slabs, -1, grid.length(axis), grid.stride(axis), width});
}

}  // namespace

Value axis_mean(Value x, Axis axis) {
  ReferencePass& pass = ReferencePass::of(*x.pass);
  const Grid& grid = pass.grid();
  const at::Tensor counts = pass.constants().reals("counts" + std::to_string(axis), [&] {
    const std::vector<float> values = present_counts(grid, axis);
    return std::vector<double>(values.begin(), values.end());
  });
  const at::Tensor cells =
      around_axis(tensor_of(x), grid, axis, int64_t{grid.batch} * grid.t_len, x.width);
  return pass.wrap(cells.sum({1, 3}) / counts.unsqueeze(1));
}

Value attend_along_axis(Value x, Value query, Value key, const Param& bias, Axis axis) {
  ReferencePass& pass = ReferencePass::of(*x.pass);
  const at::Tensor scores = tensor_of(query).matmul(tensor_of(key).mT()) / std::sqrt(x.width);
  const at::Tensor kernel = (scores + tensor_of(bias, x)).softmax(-1).unsqueeze(1);
  const at::Tensor cells = around_axis(tensor_of(x), pass.grid(), axis, query.lines, x.width);
  const at::Tensor mask = around_axis(pass.mask(), pass.grid(), axis, 1, 1);
  const at::Tensor sums = kernel.matmul((cells * mask).flatten(3)).view(cells.sizes());
  const at::Tensor totals = kernel.matmul(mask.flatten(3)).unsqueeze(-1);
  return pass.wrap(
      (sums / totals.masked_fill(totals == 0, 1)).reshape({x.lines, x.length, x.width}));
}

}  // namespace lockstep::reference
