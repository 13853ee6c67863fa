#include "audit/dispatch.h"

#include <c10/core/GradMode.h>

#include <algorithm>

namespace lockstep::audit {

using c10::DispatchKey;
using c10::DispatchKeySet;

bool comes_back(const c10::OperatorHandle& op, DispatchKeySet keys) {
  if (keys.highestFunctionalityKey() > DispatchKey::Tracer ||
      keys.has(DispatchKey::Functionalize)) {
    return true;
  }
  // These are made of collectives and ATen's operators.
  for (const char* name : {"_c10d_functional", "_c10d_functional_autograd", "_dtensor", "fsdp"}) {
    if (is_in_namespace(op, name)) return true;
  }
  const DispatchKey backend =
      (keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect))
          .highestPriorityTypeId();
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         !op.hasKernelForDispatchKey(backend);
}

bool computes(const Call& call) {
  using enum Arithmetic;
  if (call.op.hasTag(at::Tag::inplace_view) || call.rule.arithmetic == kNone ||
      call.rule.arithmetic == kAllocation) {
    return false;
  }
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (call.writes(i)) return true;
  }
  return call.rule.arithmetic == kCopy ||
         std::ranges::any_of(call.op.schema().returns(), [](const c10::Argument& result) {
           return result.alias_info() == nullptr && result.type()->str().starts_with("Tensor");
         });
}

bool is_plain(const at::Tensor& x) {
  return x.layout() == at::kStrided && !x.is_nested() && !x.is_quantized() && !x.is_meta() &&
         !x._is_zerotensor() && !is_subclass(x);
}

bool is_subclass(const at::Tensor& x) {
  return x.key_set().has(DispatchKey::Python);
}

bool is_in_namespace(const c10::OperatorHandle& op, std::string_view name) {
  return op.operator_name().getNamespace() == name;
}

std::string formula_of(const Call& call, DispatchKeySet keys) {
  const Tensors inputs = tensors_in(call.arguments);
  if (!c10::GradMode::is_enabled() || !keys.has_any(c10::autograd_dispatch_keyset) ||
      call.rule.arithmetic == Arithmetic::kCopy || call.rule.has_no_slope ||
      call.rule.keeps_layout || !std::ranges::all_of(inputs, is_plain) ||
      call.rule.stand_in != nullptr || std::ranges::none_of(inputs, &at::Tensor::requires_grad)) {
    return {};
  }
  std::string formula = call.name();
  for (const at::Tensor& x : inputs)
    formula += c10::str(" ", x.scalar_type(), x.dim(), x.requires_grad());
  for (const c10::IValue& value : call.arguments) {
    if (value.isScalar() || value.isString() || value.isNone()) formula += c10::str(" ", value);
  }
  return formula;
}

}  // namespace lockstep::audit
