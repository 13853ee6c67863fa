#include <algorithm>
#include <cmath>

#include "ops/fused/pass.h"
#include "ops/lattice_ops.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

kernels::AxisShape axis_shape(Value x, Axis axis) {
  const Grid& grid = x.pass->grid();
  require(axis >= 1 && axis <= grid.last_axis() && x.lines * x.length == grid.rows(),
          "attention along an axis needs a value on the whole lattice, and one of its axes");
  const int inner = grid.stride(axis);
  return {grid.lattice.cells() / (grid.length(axis) * inner), grid.length(axis), inner, x.width};
}

}  // namespace

std::vector<float> present_counts(const Grid& grid, Axis axis) {
  std::vector<float> counts(grid.length(axis));
  for (const int cell : grid.lattice.present_cells()) {
    counts[cell / grid.stride(axis) % grid.length(axis)] += 1;
  }
  for (float& count : counts) count = std::max(count, 1.0F);
  return counts;
}

Value axis_mean(Value x, Axis axis) {
  const kernels::AxisShape shape = axis_shape(x, axis);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::axis_mean(x, axis);

  const Grid& grid = pass->grid();
  const float* counts = pass->recorder().table(present_counts(grid, axis));
  const Value y = pass->create(kernels::RowSpace{grid.batch * grid.t_len, shape.length}, x.width);
  pass->emit(y, y.length, true, kernels::AxisMean{pass->use_whole(x), pass->use(y), counts, shape});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    pass->emit(x, 1, true,
               kernels::AxisMeanBackward{pass->use_whole(dy), pass->use(pass->new_gradient(x)),
                                         counts, shape});
  });
  return y;
}

Value attend_along_axis(Value x, Value query, Value key, const Param& bias, Axis axis) {
  const kernels::AxisShape shape = axis_shape(x, axis);
  const int length = shape.length;
  require(same_shape(query, key) && query.length == length && query.width == x.width &&
              bias.shape == Shape{length, length},
          "attend_along_axis: the query, key and bias must fit the axis");
  x.pass->count(x, 1.0 * length * x.width);
  x.pass->count(query, 1.0 * length * x.width);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::attend_along_axis(x, query, key, bias, axis);

  const float* mask = pass->recorder().table(pass->grid().lattice.mask());
  const auto scale = static_cast<float>(1 / std::sqrt(x.width));
  const Value kernel = pass->create(query, length);
  const Buffer gain = pass->allocate(x, 4);  // one, in a whole quad
  const Value y = pass->create(x, x.width);
  pass->per_line(query, kernels::AxisKernel{pass->use(query), pass->use(key), pass->use(kernel),
                                            pass->weight(bias), shape, scale});
  pass->emit(x, 1, true,
             kernels::AxisMix{pass->use_whole(kernel), pass->use_whole(x), pass->use(y),
                              pass->use(gain), mask, shape});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer d_scores = pass->allocate(query, length);
    const auto into = [=](Value of) { return pass->use(pass->new_gradient(of)); };
    pass->emit(x, 1, true,
               kernels::AxisMixBackward{pass->use_whole(kernel), pass->use_whole(gain),
                                        pass->use_whole(dy), into(x), mask, shape});
    // Wide scores are long sums, so they are shared out by the row, at the cost of a launch.
    pass->emit(query, pass->wide() ? 1 : length, true,
               kernels::AxisScoreBackward{pass->use_whole(x), pass->use_whole(y),
                                          pass->use_whole(gain), pass->use_whole(dy),
                                          pass->use(kernel), pass->use(d_scores), mask, shape});
    pass->emit(query, length, pass->wide(),
               kernels::AxisKernelBackward{pass->use(query), pass->use(key), pass->use(d_scores),
                                           into(query), into(key), shape, scale});
    pass->sum_columns(query, d_scores, length * length, length, pass->gradient(bias));
  });
  return y;
}

}  // namespace lockstep
