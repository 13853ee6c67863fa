#include <numbers>

#include "core/portable_math.h"
#include "ops/decoder_ops.h"
#include "ops/fused/block_attention.h"
#include "ops/fused/snapped_norm.h"
#include "ops/reference/operators.h"

namespace lockstep {

std::vector<double> position_circle(int length, int head_width) {
  constexpr double kBase = 500'000;  // Llama 3's
  const int half = head_width / 2;
  std::vector<double> table(static_cast<size_t>(length) * head_width);
  for (int i = 0; i < half; ++i) {
    const double turns = portable::exp(-portable::log(kBase) * i / half) / (2 * std::numbers::pi);
    for (int t = 0; t < length; ++t) {
      const portable::CirclePoint point = portable::circle(turns * t);
      table[t * head_width + i] = point.cos;
      table[t * head_width + half + i] = point.sin;
    }
  }
  return table;
}

Value add_attention(Value x, const CausalAttention& maps) {
  const int head_width = maps.heads > 0 && x.width % maps.heads == 0 ? x.width / maps.heads : 0;
  const int shared = maps.key.shape.empty() ? 0 : static_cast<int>(maps.key.shape[0]);
  const Shape square{x.width, x.width};
  require((head_width == 64 || head_width == 128) && shared > 0 && shared % head_width == 0 &&
              x.width % shared == 0 && maps.key.shape == Shape{shared, x.width} &&
              maps.value.shape == maps.key.shape && maps.query.shape == square &&
              maps.out.shape == square && maps.norm.shape == Shape{x.width},
          "add_attention: heads must be 64 or 128 wide, and the keys' must divide the queries'");
  // The hidden half counts too, as it does in published figures of MFU.
  x.pass->count(x, 2.0 * x.length * x.width);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) {
    const Value normed = normalize(x, {maps.norm, {}});
    const Value queries = reference::turn_by_position(linear(normed, {maps.query, {}}), head_width);
    const Value keys = reference::turn_by_position(linear(normed, {maps.key, {}}), head_width);
    const Value values = linear(normed, {maps.value, {}});
    return x +
           linear(reference::attend_causally(queries, keys, values, maps.heads), {maps.out, {}});
  }

  pass->count(x, 2.0 * (x.width + shared) * x.width);
  const SnappedNorm norm(x, maps.norm);
  const SnappedLinear in(*pass, norm.normed(), {maps.query, maps.key, maps.value});
  const BlockAttention attention(*pass, FusedPass::space(x),
                                 {head_width, maps.heads, shared / head_width},
                                 BlockAttention::Form::kCausalAndRotary);
  const int rows = norm.normed().rows;
  const Buffer mixed = pass->recorder().allocate_bf16(rows, x.width);
  attention.forward({in.forward().total()}, mixed);
  const Grids attended(*pass, rows, mixed);
  const SnappedLinear out(*pass, attended.snap(Grids::kEach, Rounding::kNearest, /*kept=*/true),
                          {maps.out});
  const Value y = pass->create(x, x.width);
  out.forward().add(pass->buffer(x), pass->buffer(y));
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer d_heads = pass->recorder().allocate_bf16(rows, x.width + 2 * shared);
    attention.backward(mixed, SnappedLinear::backward({{out, dy}}).total(), {d_heads});
    norm.backward(SnappedLinear::backward({{in, d_heads}}), dy);
  });
  return y;
}

}  // namespace lockstep
