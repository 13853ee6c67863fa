#include "ops/decoder_ops.h"
#include "ops/fused/snapped.h"

namespace lockstep {

Value gated_mlp(Value x, const GatedMlp& maps) {
  const Shape& shape = maps.gate.shape;
  require(shape.size() == 2 && shape[1] == x.width && maps.up.shape == shape &&
              maps.down.shape == Shape{shape[1], shape[0]},
          "gated_mlp: gate and up must be (hidden, width), and down (width, hidden)");
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr || !pass->snaps()) {
    const Value gates = linear(x, {maps.gate, {}});
    return linear(gate(linear(x, {maps.up, {}}), Activation::kSilu, gates), {maps.down, {}});
  }

  // The hidden features are a model's widest, so they stay in bf16, and are no `Value`.
  const int hidden = static_cast<int>(shape[0]);
  const kernels::RowSpace rows = FusedPass::space(x);
  const auto room = [=] { return pass->recorder().allocate_bf16(rows.rows(), hidden); };
  pass->count(x, 3.0 * hidden * x.width);
  const SnappedLinear to_gate(*pass, x, maps.gate);
  const Buffer gates = to_gate.forward();
  const SnappedLinear to_up(*pass, x, maps.up);
  const Buffer ups = to_up.forward();
  const auto swiglu = [=](const Buffer& d_out, const Buffer& out, const Buffer& d_gate) {
    per_bf16_row(
        *pass, rows,
        kernels::Swiglu{pass->use_typed(gates), pass->use_typed(ups), pass->use_typed(d_out),
                        pass->use_whole(out), pass->use_whole(d_gate), hidden});
  };
  const Buffer gated = room();
  swiglu({}, gated, {});
  const SnappedLinear down(*pass, rows, Grids(*pass, rows, gated).snap(), maps.down);
  const Value y = pass->create(x, x.width);
  down.forward(pass->buffer(y));
  pass->on_backward([=] {
    const Buffer d_gated = down.room_for_dx();
    down.backward(pass->gradient(y), d_gated);
    const Buffer d_up = room();
    const Buffer d_gate = room();
    swiglu(d_gated, d_up, d_gate);
    const Buffer dx = pass->new_gradient(x);
    to_up.backward(d_up, dx);
    to_gate.backward(d_gate, dx, true);
  });
  return y;
}

}  // namespace lockstep
