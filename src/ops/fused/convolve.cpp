#include "ops/fused/linear.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

Value unfold(FusedPass& pass, Value x, kernels::Window window) {
  const Value y = pass.create(x, window.taps * x.width);
  pass.per_line(x, kernels::Unfold{pass.use(x), pass.use(y), window, x.width, x.length});
  pass.on_backward([=, &pass] {
    const Buffer dy = pass.gradient(y);
    pass.per_line(
        x, kernels::Fold{pass.use(dy), pass.use(pass.new_gradient(x)), window, x.width, x.length});
  });
  return y;
}

}  // namespace

Value shift(Value x, int offset) {
  FusedPass* pass = x.pass->fused();
  return pass == nullptr ? reference::shift(x, offset) : unfold(*pass, x, {1, offset, 0});
}

Value convolve(Value x, const Affine& filter, int left_padding, int dilation) {
  const Shape& shape = filter.weight.shape;
  require(shape.size() == 3 && shape[1] == x.width && bias_fits(filter, shape[0]),
          "convolve: the weight must be (out, width, taps) and the bias (out)");
  const int outputs = static_cast<int>(shape[0]);
  const int taps = static_cast<int>(shape[2]);
  require(dilation > 0 && left_padding >= 0 && left_padding <= (taps - 1) * dilation,
          "convolve: the window must cover the position itself");
  x.pass->count(x, 1.0 * outputs * x.width * taps);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::convolve(x, filter, left_padding, dilation);

  const int width = x.width;
  const auto by_tap = [=](int out, int i) { return (out * width + i % width) * taps + i / width; };
  return fused_linear(*pass, unfold(*pass, x, {taps, -left_padding, dilation}),
                      {filter.weight, outputs, taps * width, by_tap}, filter.bias);
}

}  // namespace lockstep
