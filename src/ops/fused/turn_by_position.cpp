#include <numbers>

#include "core/portable_math.h"
#include "ops/decoder_ops.h"
#include "ops/fused/snapped.h"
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

Value turn_by_position(Value x, int head_width) {
  require(head_width > 0 && head_width % 8 == 0 && x.width % head_width == 0,
          "turn_by_position: the head's width must be a multiple of 8 that divides the width");
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::turn_by_position(x, head_width);

  const std::vector<double> points = position_circle(x.length, head_width);
  const float* circle = pass->recorder().table(std::vector<float>(points.begin(), points.end()));
  const auto turn = [=](const Buffer& in, const Buffer& out, float direction) {
    per_bf16_row(*pass, FusedPass::space(x),
                 kernels::TurnByPosition{pass->use(in),
                                         pass->use(out),
                                         {const_cast<float*>(circle), head_width},
                                         x.width / head_width,
                                         head_width / 2,
                                         x.length,
                                         direction});
  };
  const Value y = pass->create(x, x.width);
  turn(pass->buffer(x), pass->buffer(y), 1);
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    turn(dy, pass->new_gradient(x), -1);
  });
  return y;
}

}  // namespace lockstep
