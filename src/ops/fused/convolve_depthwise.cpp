#include "ops/fused/filter.h"
#include "ops/reference/operators.h"

namespace lockstep {

Value Filter::forward(FusedPass& pass, Value x) const {
  const Value y = pass.create(x, x.width);
  pass.per_line(x, kernels::CausalFilter{pass.use(x), pass.use(y), kernel, pass.weight(bias), taps,
                                         x.width, x.length, false});
  return y;
}

void Filter::backward(FusedPass& pass, Value x, Value y, float* d_kernel,
                      kernels::Order order) const {
  const Buffer dy = pass.gradient(y);
  pass.per_line(x, kernels::CausalFilter{pass.use(dy), pass.use(pass.new_gradient(x)), kernel,
                                         nullptr, taps, x.width, x.length, true});
  // Each tap reads the chunk again, so a wide team takes few enough features to stay in cache.
  const kernels::RowSpace rows = FusedPass::space(x);
  const int part_columns = pass.wide() ? 64 : x.width;
  pass.sum_rows({.space = rows,
                 .granule = rows.chunk_rows(),
                 .parts = kernels::ceil_div(x.width, part_columns)},
                rows.chunks(), taps * x.width, d_kernel, order, [&](kernels::Matrix partial) {
                  return kernels::FilterKernelSum{pass.use(x), pass.use(dy), partial,     taps,
                                                  x.width,     x.length,     part_columns};
                });
  if (bias) pass.sum_into(*bias, x, dy);
}

Value convolve_depthwise(Value x, const Affine& filter) {
  const Shape& shape = filter.weight.shape;
  require(shape.size() == 3 && shape[0] == x.width && shape[1] == 1 && bias_fits(filter, x.width),
          "convolve_depthwise: the weight must be (width, 1, taps) and the bias (width)");
  const int taps = static_cast<int>(shape[2]);
  x.pass->count(x, 1.0 * taps * x.width);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::convolve_depthwise(x, filter);

  const auto by_lag = [=](int lag, int feature) { return feature * taps + taps - 1 - lag; };
  const Filter fused{pass->reordered(filter.weight, taps, x.width, by_lag), taps, filter.bias};
  const Value y = fused.forward(*pass, x);
  pass->on_backward([=] {
    fused.backward(*pass, x, y, pass->gradient(filter.weight), pass->order(taps, x.width, by_lag));
  });
  return y;
}

}  // namespace lockstep
