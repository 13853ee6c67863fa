#include "audit/twin.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <limits>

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
bool belongs_to_loss_scaling(const Call& call, const c10::Argument& declared) {
  const std::string& name = declared.name();
  return call.name_has({"_amp_update_scale"}) || name == "found_inf" || name == "inv_scale" ||
         name == "grad_scale";
}

}  // namespace

std::vector<Output> run_twin(Call call) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const c10::Argument& declared = call.op.schema().arguments()[i];
    c10::IValue& value = call.arguments[i];
    value = map_tensors(value, [&](const at::Tensor& tensor) {
      const at::ScalarType type = tensor.scalar_type();
      return tensor.to(belongs_to_loss_scaling(call, declared) ? type : widened(type), false,
                       call.writes(i));
    });
    if (value.isDevice()) value = c10::Device(at::kCPU);
    if (value.isInt() && is_type_argument(declared)) value = widened(value.toScalarType());
    if (declared.name() == "pin_memory" || declared.name() == "half_to_float") value = false;
    // Left out, it would follow the type.
    if (declared.name() == "eps" && value.isNone() && call.name_has({"rms_norm"})) {
      value = double{std::numeric_limits<float>::epsilon()};
    }
  }
  if (const StandIn stand_in = stand_in_for(call)) return outputs_of(call, stand_in(call));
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
  // A lone one and a whole argument are left alone: they are exact, and often flags or exponents.
  Call moved = map_tensors(call, [&](const at::Tensor& tensor) {
    if (!tensor.is_floating_point() && !tensor.is_complex()) return tensor;
    const at::Tensor wide = tensor.to(widened(tensor.scalar_type()));
    const bool flag = wide.numel() == 1 && wide.eq(0).logical_or(wide.eq(1)).item<bool>();
    return flag ? tensor : wide.mul(factors(wide.sizes(), roundoff));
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

}  // namespace lockstep::audit
