#include <ATen/TensorOperators.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/linear.h>

#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {
namespace {

void add_to_root(ReferencePass& pass, const at::Tensor& mean, bool is_the_loss) {
  pass.root = pass.root.defined() ? pass.root + mean : mean;
  if (is_the_loss) pass.loss = mean.detach();
}

/// List 0 has the tokens, and list 1 the next of each.
at::Tensor token_list(const ReferencePass& pass, int64_t list) {
  const int64_t rows = pass.grid().rows();
  return pass.batch.narrow(0, list * rows, rows).to(at::kLong);
}

}  // namespace

NoiseBatch noise_batch(Pass& any_pass) {
  ReferencePass& pass = ReferencePass::of(any_pass);
  const Grid& grid = pass.grid();
  const Shape lines{grid.lines(grid.last_axis()), grid.length(grid.last_axis()), 1};
  const at::Tensor noise = pass.batch.to(pass.wide_type()).view(lines);
  const auto masked = [&](const at::Tensor& x) {
    return pass.wrap((x.view({-1, grid.lattice.cells()}) * pass.mask().flatten()).view(lines));
  };
  return {masked(noise), masked(noise.cumsum(1))};
}

Value detach(Value x) {
  return value_of(tensor_of(x).detach(), x);
}

void squared_error(Value x, std::optional<Value> target, bool is_the_loss) {
  ReferencePass& pass = ReferencePass::of(*x.pass);
  at::Tensor error = tensor_of(x).to(pass.wide_type());
  if (target) error = error - tensor_of(*target);
  add_to_root(pass, (error * error).mean(), is_the_loss);
}

Value embed(Pass& any_pass, const Param& table) {
  ReferencePass& pass = ReferencePass::of(any_pass);
  return pass.wrap(
      at::embedding(pass.tensor(table), token_list(pass, 0).view({pass.grid().batch, -1})));
}

Value next_token_losses(Value x, const Param& table) {
  ReferencePass& pass = ReferencePass::of(*x.pass);
  const at::Tensor scores = at::linear(tensor_of(x), pass.tensor(table)).to(pass.wide_type());
  const at::Tensor losses =
      at::cross_entropy_loss(scores.flatten(0, 1), token_list(pass, 1), {}, at::Reduction::None);
  add_to_root(pass, losses.mean(), true);
  return pass.wrap(losses.view({x.lines, x.length, 1}));
}

}  // namespace lockstep::reference
