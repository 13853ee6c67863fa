#include "audit/twin.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "audit/budget.h"

namespace lockstep::audit {
namespace {

at::ScalarType widened(at::ScalarType type) {
  if (c10::isComplexType(type)) return at::kComplexDouble;
  return c10::isFloatingType(type) ? at::kDouble : type;
}

bool is_type_argument(const c10::Argument& declared) {
  c10::TypePtr type = declared.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

/// A loss scale and its overflow flag must stay float32.
Tensors loss_scaling_of(const Call& call) {
  if (call.name() == "aten::_amp_update_scale_") return tensors_in(call.arguments);
  return tensors_in(
      {call.argument({"found_inf"}), call.argument({"inv_scale"}), call.argument({"grad_scale"})});
}

bool is_among(const Tensors& tensors, const at::Tensor& x) {
  return std::ranges::any_of(tensors, [&](const at::Tensor& y) { return y.is_same(x); });
}

}  // namespace

std::vector<Output> run_twin(Call call) {
  const Tensors written = written_by(call);
  const Tensors of_loss_scaling = loss_scaling_of(call);
  call = map_tensors(call, [&](const at::Tensor& x) {
    const at::ScalarType type =
        is_among(of_loss_scaling, x) ? x.scalar_type() : widened(x.scalar_type());
    if (call.rule.keeps_layout)
      return copy_as_laid_out(x, [&](const at::Tensor& run) { return run.to(type, false, true); });
    // A dimension of 1 may have any stride, from which kernels guess a layout.
    if (type == x.scalar_type() && x.dim() < 2 && x.is_contiguous() && !is_among(written, x))
      return x;
    return x.to(type, false, true, at::MemoryFormat::Contiguous);
  });
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const c10::Argument& declared = call.op.schema().arguments()[i];
    c10::IValue& value = call.arguments[i];
    if (value.isDevice()) value = c10::Device(at::kCPU);
    if (value.isInt() && is_type_argument(declared)) value = widened(value.toScalarType());
    if (declared.name() == "pin_memory" || declared.name() == "half_to_float") value = false;
    // Left out, it would follow the type.
    if (declared.name() == "eps" && value.isNone() && call.name() == "aten::_fused_rms_norm") {
      value = double{std::numeric_limits<float>::epsilon()};
    }
  }
  if (call.rule.stand_in != nullptr) return outputs_of(call, call.rule.stand_in(call));
  Stack stack = call.arguments;
  call.op.callBoxed(stack);
  return outputs_of(call, stack);
}

Call nudged(const Call& call, double roundoff, uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);  // not the user's stream
  const auto factors = [&](at::IntArrayRef sizes, double size) {
    const double reach = std::sqrt(3.0) * size;  // of a uniform draw whose deviation is `size`
    return at::empty(sizes, at::kDouble).uniform_(1 - reach, 1 + reach, generator);
  };
  const Tensors exact = tensors_in(
      {call.argument({call.rule.never_nudged[0]}), call.argument({call.rule.never_nudged[1]})});
  // A lone one and a whole argument are left alone: they are exact, and often flags or exponents.
  // So is a mask's huge number, beside which a score is lost in any type.
  Call moved = map_tensors(call, [&](const at::Tensor& tensor) {
    if ((!tensor.is_floating_point() && !tensor.is_complex()) || is_among(exact, tensor))
      return tensor;
    const at::Tensor wide = tensor.to(widened(tensor.scalar_type()));
    if (wide.numel() == 1 && wide.eq(0).logical_or(wide.eq(1)).item<bool>()) return tensor;
    const at::Tensor there = wide.mul(factors(wide.sizes(), roundoff));
    return wide.is_complex() ? there : wide.where(wide.lt(-kHuge), there);
  });
  for (size_t i = 0; i < moved.arguments.size(); ++i) {
    c10::IValue& value = moved.arguments[i];
    if (!value.isDouble() || value.toDouble() == std::round(value.toDouble())) continue;
    // A kernel may round a Scalar to its tensors' type, but a float to no less than float32.
    const bool is_float = call.op.schema().arguments()[i].type()->str().starts_with("float");
    const double size = is_float ? std::min(roundoff, 0x1p-24) : roundoff;
    value = value.toDouble() * factors({}, size).item<double>();
  }
  return moved;
}

std::optional<Call> with_numbers_rounded(const Call& call, at::ScalarType type) {
  bool changed = false;
  Call taken = map_tensors(call, [&](const at::Tensor& x) {
    const bool whole = c10::isIntegralType(x.scalar_type(), /*includeBool=*/false);
    if (!(whole ? call.rule.pointwise : x.is_floating_point() && x.dim() == 0)) return x;
    const at::Tensor there = x.to(type).to(at::kDouble);
    if (there.equal(x.to(at::kDouble))) return x;
    changed = true;
    return there;
  });
  const auto take = [&](const c10::IValue& number) -> c10::IValue {
    if (!number.isDouble() && !number.isInt()) return number;
    const double given = number.toScalar().toDouble();
    if (rounded(given, type) == given) return number;
    changed = true;
    return rounded(given, type);
  };
  for (size_t i = 0; i < taken.arguments.size(); ++i) {
    c10::IValue& value = taken.arguments[i];
    if (!call.op.schema().arguments()[i].type()->str().starts_with("Scalar")) continue;
    if (!value.isList()) {
      value = take(value);
      continue;
    }
    c10::impl::GenericList list(value.toList().elementType());
    for (const c10::IValue& item : value.toListRef()) list.push_back(take(item));
    value = list;
  }
  return changed ? std::optional(taken) : std::nullopt;
}

}  // namespace lockstep::audit
