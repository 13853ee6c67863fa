#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {

NoiseBatch noise_batch(Pass& any_pass) {
  FusedPass* pass = any_pass.fused();
  if (pass == nullptr) return reference::noise_batch(any_pass);

  const Grid& grid = pass->grid();
  const kernels::RowSpace rows{grid.lines(grid.last_axis()), grid.length(grid.last_axis())};
  const NoiseBatch batch{pass->create(rows, 1), pass->create(rows, 1)};
  pass->stop_gradient(batch.input);
  pass->recorder().emit(
      {kernels::Section::kPrepare, rows, 256, false},
      kernels::MakeBatch{pass->feed, pass->recorder().table(grid.lattice.mask()),
                         pass->use_whole(batch.input), pass->use_whole(batch.target),
                         grid.lattice.cells(), rows.length});
  return batch;
}

Value detach(Value x) {
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::detach(x);

  const Value y = pass->wrap(FusedPass::space(x), pass->buffer(x));
  pass->stop_gradient(y);
  return y;
}

void squared_error(Value x, std::optional<Value> target, bool is_the_loss) {
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::squared_error(x, target, is_the_loss);

  const Buffer terms = pass->allocate(x, 1);
  const Buffer gradient = pass->new_gradient(x);
  const auto share = static_cast<float>(1 / (1.0 * x.lines * x.length * x.width));
  pass->per_row(x,
                kernels::SquaredError{pass->use(x), target ? pass->use(*target) : kernels::Matrix{},
                                      pass->use(terms), pass->use(gradient), x.width, share});
  if (is_the_loss) pass->sum_columns(x, terms, 1, 1, pass->loss);
}

}  // namespace lockstep
