#include "ops/fused/pass.h"
#include "ops/lattice_ops.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

/// For each row-major position, its row among the lines of an axis; −1 at absent cells.
std::vector<int> rows_along(const Grid& grid, Axis axis) {
  const int length = grid.length(axis);
  const int stride = axis == kFlattened ? 1 : grid.stride(axis);
  std::vector<int> rows(grid.rows(), -1);
  int present = 0;
  for (int i = 0; i < grid.rows(); ++i) {
    if (grid.lattice.mask()[i % grid.lattice.cells()] == 0.0F) continue;
    const int line = i / (stride * length) * stride + i % stride;
    rows[i] = axis == kFlattened ? present++ : line * length + i / stride % length;
  }
  return rows;
}

/// For each row along `to`, its row along `from`.
std::vector<int> source_rows(const Grid& grid, Axis from, Axis to) {
  const std::vector<int> sources = rows_along(grid, from);
  const std::vector<int> targets = rows_along(grid, to);
  std::vector<int> table(static_cast<size_t>(grid.lines(to)) * grid.length(to), -1);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] >= 0) table[targets[i]] = sources[i];
  }
  return table;
}

void gather(FusedPass& pass, const Buffer& in, Axis from, Value rows, const Buffer& out, Axis to) {
  const auto [table, is_new] = pass.gather_tables().try_emplace({from, to});
  if (is_new) table->second = pass.recorder().table(source_rows(pass.grid(), from, to));
  pass.emit(rows, 1, true,
            kernels::GatherRows{pass.use_whole(in), pass.use(out), table->second, in.width});
}

}  // namespace

Value regroup(Value x, Axis from, Axis to) {
  const Grid& grid = x.pass->grid();
  require(x.lines == grid.lines(from) && x.length == grid.length(from),
          "a mixer must return as many lines and positions as it was given");
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::regroup(x, from, to);

  const Value y = pass->create(kernels::RowSpace{grid.lines(to), grid.length(to)}, x.width);
  gather(*pass, pass->buffer(x), from, y, pass->buffer(y), to);
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    gather(*pass, dy, to, x, pass->new_gradient(x), from);
  });
  return y;
}

}  // namespace lockstep
