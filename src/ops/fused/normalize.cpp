#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {

Value normalize(Value x, const Affine& norm) {
  require(norm.weight.shape == Shape{x.width} && bias_fits(norm, x.width),
          "normalize: the weight and the bias must be (width)");
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::normalize(x, norm);

  const Value y = pass->create(x, x.width);
  const Buffer moments = pass->allocate(x, 4);  // two, in a whole quad
  pass->per_row(x, kernels::Normalize{pass->use(x), pass->use(y), pass->use(moments),
                                      pass->weight(norm.weight), pass->weight(norm.bias), x.width});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer terms = pass->allocate(x, x.width);
    pass->per_row(
        x, kernels::NormalizeBackward{pass->use(x), pass->use(moments), pass->use(dy),
                                      pass->use(pass->new_gradient(x)), pass->use(terms),
                                      pass->weight(norm.weight), x.width, norm.bias.has_value()});
    pass->sum_into(norm.weight, x, terms);
    if (norm.bias) pass->sum_into(*norm.bias, x, dy);
  });
  return y;
}

}  // namespace lockstep
