#include <ATen/TensorOperators.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>

#include "ops/reference/mps_forms.h"
#include "ops/reference/operators.h"
#include "ops/reference/pass.h"

namespace lockstep::reference {
namespace {

at::Tensor apply(Activation kind, Value value) {
  at::Tensor x = tensor_of(value);
  switch (kind) {
    case Activation::kRelu:
      return ReferencePass::of(*value.pass).relu(x);
    case Activation::kGelu:
      return at::gelu(x);
    case Activation::kSilu:
      return at::silu(x);
    case Activation::kSigmoid:
      return x.sigmoid();
    case Activation::kOneMinusSigmoid:
      return (-x).sigmoid();
    case Activation::kSoftplus:
      if (x.is_mps()) return softplus_for_mps(x);
      return at::softplus(x, 1, 40);  // above 40 it is x even in float64
    case Activation::kTanh:
      return x.tanh();
    case Activation::kExp:
      return x.exp();
    case Activation::kDecayRate:  // `where` keeps the slope at 0 equal to 1
      return (1 + x).where(x >= 0, (1 + x.abs()).reciprocal()).clamp_min(1e-4);
    case Activation::kIdentity:
      break;
  }
  return x;
}

}  // namespace

Value add(Value a, Value b) {
  return value_of(tensor_of(a) + tensor_of(b), a);
}

Value activate(Activation kind, Value x, std::optional<Value> factor) {
  const at::Tensor y = apply(kind, x);
  return value_of(factor ? tensor_of(*factor) * y : y, x);
}

}  // namespace lockstep::reference
