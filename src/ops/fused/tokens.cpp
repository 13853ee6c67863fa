#include "ops/fused/snapped.h"
#include "ops/reference/operators.h"

namespace lockstep {

Value embed(Pass& any_pass, const Param& table) {
  const Grid& grid = any_pass.grid();
  require(table.shape.size() == 2 && table.shape[0] == grid.vocabulary && grid.lattice.cells() == 1,
          "embed: the table must be (vocabulary, width), and the lattice one cell");
  FusedPass* pass = any_pass.fused();
  if (pass == nullptr) return reference::embed(any_pass, table);

  const kernels::RowSpace rows{grid.batch, grid.t_len};
  const kernels::TokenFeed tokens{pass->feed, rows.rows()};
  const int width = static_cast<int>(table.shape[1]);
  const Value y = pass->create(rows, width);
  per_bf16_row(*pass, rows,
               kernels::Embed{tokens, {pass->weight(table), width}, pass->use_whole(y), width});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    per_bf16_row(*pass, rows,
                 kernels::EmbedBackward{
                     tokens, pass->use_whole(dy), {pass->written_gradient(table), width}, width},
                 true);
  });
  return y;
}

Value next_token_losses(Value x, const Param& table) {
  const int words = x.pass->grid().vocabulary;
  require(table.shape == Shape{words, x.width},
          "next_token_losses: the table must be (vocabulary, width)");
  x.pass->count(x, 1.0 * words * x.width);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::next_token_losses(x, table);

  const kernels::RowSpace rows = FusedPass::space(x);
  const SnappedLinear head(*pass, x, table);
  const Buffer scores = head.forward();
  const Buffer d_scores = pass->recorder().allocate_bf16(rows.rows(), words);
  // Each in a whole quad, so that only a ragged vocabulary takes the ragged kernel.
  const Buffer losses = pass->allocate(x, 4);
  const Buffer terms = pass->allocate(x, 4);
  const Buffer notes = pass->allocate(x, kernels::CrossEntropy::note_floats(words));
  per_bf16_row(*pass, rows,
               kernels::CrossEntropy{{pass->feed, rows.rows()},
                                     pass->use_typed(scores),
                                     pass->use(notes),
                                     pass->use_whole(losses),
                                     pass->use_whole(terms),
                                     pass->use_whole(d_scores),
                                     words});
  pass->sum_columns(x, terms.columns(0, 1), 1, 1, pass->loss);
  pass->on_backward(
      [=] { head.backward(d_scores, pass->new_gradient(x), /*adds=*/false, Rounding::kDithered); });
  return pass->wrap(rows, losses.columns(0, 1));
}

}  // namespace lockstep
