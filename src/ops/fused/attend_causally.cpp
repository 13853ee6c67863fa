#include <cmath>

#include "core/round_up.h"
#include "ops/decoder_ops.h"
#include "ops/fused/snapped.h"
#include "ops/reference/operators.h"

namespace lockstep {

Value attend_causally(Value query, Value key, Value value, int heads) {
  const int head_width = heads > 0 && query.width % heads == 0 ? query.width / heads : 0;
  require((head_width == 64 || head_width == 128) && same_rows(query, key) &&
              same_shape(key, value) && key.width % head_width == 0 && query.width % key.width == 0,
          "attend_causally: heads must be 64 or 128 wide, and the keys' must divide the queries'");
  // The hidden half counts too, as it does in published figures of MFU.
  query.pass->count(query, 2.0 * query.length * query.width);
  FusedPass* pass = query.pass->fused();
  if (pass == nullptr) return reference::attend_causally(query, key, value, heads);

  const kernels::RowSpace rows = FusedPass::space(query);
  const auto snap = [=](const Buffer& x) {
    return Grids(*pass, rows, x, head_width, kernels::kBlockRows).snap(Grids::kBothAtOnce).by_both;
  };
  const Buffer queries = snap(pass->buffer(query));
  const Buffer keys = snap(pass->buffer(key));
  const Buffer values = snap(pass->buffer(value));
  const Buffer notes =
      pass->recorder().allocate(int64_t{heads} * kernels::kNoteKinds,
                                static_cast<int>(round_up(rows.rows(), kernels::kBlockRows)));
  const auto inputs = [=](const Buffer& d_out) {
    const auto use = [=](const Buffer& x) { return pass->use_whole(x); };
    return kernels::CausalInputs{use(queries), use(keys),
                                 use(values),  use(d_out),
                                 use(notes),   rows.rows(),
                                 rows.length,  query.width / key.width,
                                 head_width,   static_cast<float>(1 / std::sqrt(head_width))};
  };
  const auto blocks_of = [=](Value x) {
    return kernels::Placement{
        .space = rows,
        .granule = kernels::kBlockRows,
        .parts = x.width / head_width,
        .kernel = head_width == 64 ? kernels::Kernel::kBlocksOf64 : kernels::Kernel::kBlocksOf128};
  };

  const Value y = pass->create(query, query.width);
  pass->emit(blocks_of(query), kernels::AttendCausally{inputs({}), pass->use_whole(y)});
  pass->on_backward([=] {
    const Buffer d_out = snap(pass->gradient(y));
    per_bf16_row(*pass, rows,
                 kernels::CausalMeans{pass->use(y), pass->use_whole(d_out), pass->use_whole(notes),
                                      heads, head_width});
    const auto gradient_of = [=](Value x) { return pass->use_whole(pass->new_gradient(x)); };
    pass->emit(blocks_of(query),
               kernels::AttendCausallyBackward<false>{inputs(d_out), gradient_of(query), {}});
    pass->emit(blocks_of(key), kernels::AttendCausallyBackward<true>{
                                   inputs(d_out), gradient_of(key), gradient_of(value)});
  });
  return y;
}

}  // namespace lockstep
