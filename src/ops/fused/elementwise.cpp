#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

Value activate_times(Activation kind, Value x, std::optional<Value> factor) {
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::activate(kind, x, factor);

  const Value y = pass->create(x, x.width);
  const Buffer slope = pass->allocate(x, x.width);
  const Buffer factor_slope = factor ? pass->allocate(x, x.width) : Buffer{};
  pass->per_row(
      x, kernels::Activate{pass->use(x), factor ? pass->use(*factor) : kernels::Matrix{},
                           pass->use(y), pass->use(slope), pass->use(factor_slope), kind, x.width});
  if (kind == Activation::kRelu)
    pass->observe(pass->next_gate_name(), pass->wrap(FusedPass::space(x), slope));
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer dx = pass->new_gradient(x);
    const Buffer d_factor = factor ? pass->new_gradient(*factor) : Buffer{};
    pass->per_row(x, kernels::ChainRule{pass->use(dy), pass->use(slope), pass->use(factor_slope),
                                        pass->use(dx), pass->use(d_factor), x.width});
  });
  return y;
}

}  // namespace

Value activate(Activation kind, Value x) {
  return activate_times(kind, x, std::nullopt);
}

Value gate(Value factor, Activation kind, Value x) {
  require(same_shape(factor, x), "gate: the shapes differ");
  return activate_times(kind, x, factor);
}

Value operator+(Value a, Value b) {
  require(same_shape(a, b), "sum: the shapes differ");
  FusedPass* pass = a.pass->fused();
  if (pass == nullptr) return reference::add(a, b);

  const Value y = pass->create(a, a.width);
  pass->per_row(a, kernels::Add{pass->use(a), pass->use(b), pass->use(y), a.width});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    pass->add_gradient(a, dy);
    pass->add_gradient(b, dy);
  });
  return y;
}

}  // namespace lockstep
