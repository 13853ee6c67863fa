#include "audit/budget.h"

#include <ATen/Context.h>
#include <ATen/native/ConvUtils.h>

#include <algorithm>
#include <cmath>

#include "audit/twin.h"
#include "device/gpu_identity.h"

namespace lockstep::audit {
namespace {

/// An element may be off by this many units of roundoff. Healthy ones stay under half of it.
constexpr double kUnits = 8;
/// Truncation leans by 0.72 of a unit on average, and rounding by none.
constexpr double kBiasUnits = 0.3;

/// About how many terms make one element. For a product of (M, K) and (K, N), the root is K.
double terms_in_each(const Call& call, const Tensors& inputs, const at::Tensor& output) {
  if (call.op.hasTag(at::Tag::pointwise) || call.name_has({"_foreach_", "_fused_adam"})) {
    if (!call.name_has({"norm"})) return 1;
  }
  double largest = 1;
  double second = 1;
  double longest = 1;
  for (const at::Tensor& input : inputs) {
    second = std::max(second, std::min<double>(largest, input.numel()));
    largest = std::max<double>(largest, input.numel());
    for (const int64_t size : input.sizes().slice(input.dim() > 1 ? 1 : 0)) {
      longest = std::max<double>(longest, size);
    }
  }
  const c10::IValue along = call.argument({"dim"});
  if (along.isInt() && !inputs.empty() && inputs[0].dim() > 0 && along.toInt() < inputs[0].dim() &&
      along.toInt() >= -inputs[0].dim()) {
    longest = std::max<double>(longest, inputs[0].size(along.toInt()));
  }
  const double count = std::max<double>(output.numel(), 1);
  return std::max({largest / count, std::sqrt(largest * second / count), longest});
}

/// The roundoffs that a sum may gather: as the root of its length if they are random, and in
/// proportion if its terms are alike. No kernel is excused more than 2¹⁶ of those in a row.
double growth(double terms) {
  return std::sqrt(terms) + std::min(terms, 0x1p16) / 32;
}

bool is_product(const Call& call) {
  return call.name_has({"_rnn", "convolution", "::mm", "addmm", "bmm", "addmv", "::mv"});
}

/// The roundoff to which the settings in force let this operator narrow float32 factors.
double narrowing(const Call& call, c10::Device device) {
  const bool recurrent = call.name_has({"_rnn"});
  const bool convolves = call.name_has({"convolution"});
  if (!is_product(call) || device.is_mps()) return 0;
  const auto backend = device.is_cuda() ? at::Float32Backend::CUDA : at::Float32Backend::MKLDNN;
  const auto allowed = [&](at::Float32Op kind) {
    const at::Float32Precision precision = at::globalContext().float32Precision(backend, kind);
    return precision == at::Float32Precision::BF16   ? roundoff(at::kBFloat16)
           : precision == at::Float32Precision::TF32 ? roundoff(at::kHalf)
                                                     : 0;
  };
  return std::max({allowed(at::Float32Op::MATMUL), recurrent ? allowed(at::Float32Op::RNN) : 0,
                   convolves ? allowed(at::Float32Op::CONV) : 0});
}

/// LibTorch's own kernels do, where no vendor's library takes the call.
bool convolves_sample_by_sample(const Call& backward) {
  using enum at::native::ConvBackend;
  const auto sizes = [&](const char* name) { return backward.argument({name}).toSymIntVector(); };
  const at::native::ConvBackend backend = at::native::select_conv_backend(
      backward.argument({"input"}).toTensor(), backward.argument({"weight"}).toTensor(), {},
      sizes("stride"), sizes("padding"), sizes("dilation"),
      backward.argument({"transposed"}).toBool(), sizes("output_padding"),
      backward.argument({"groups"}).toInt(), {});
  constexpr std::array kOwn{Slow2d,          Slow3d,          SlowDilated2d, SlowDilated3d,
                            SlowTranspose2d, SlowTranspose3d, NnpackSpatial};
  return std::ranges::find(kOwn, backend) != kOwn.end();
}

bool accumulates_in_place(const Call& call, bool on_cpu) {
  if (call.name_has({"index_add", "index_put", "::scatter", "cumsum", "col2im"})) return true;
  if (!call.name_has({"backward"})) return false;
  if (call.name() == "aten::convolution_backward") return convolves_sample_by_sample(call);
  return call.name_has({"embedding", "pool", "upsample", "pad", "unfold"}) ||
         (on_cpu && call.name_has({"layer_norm", "group_norm"}));
}

}  // namespace

double roundoff(at::ScalarType type) {
  switch (c10::toRealValueType(type)) {
    case at::kDouble:
      return 0x1p-40;  // its twin is no better, so it gets room
    case at::kFloat:
      return 0x1p-24;
    case at::kHalf:
      return 0x1p-11;
    case at::kBFloat16:
      return 0x1p-8;
    default:
      return 0;
  }
}

double coarsest_roundoff(const Tensors& tensors) {
  double coarsest = 0;
  for (const at::Tensor& x : tensors) coarsest = std::max(coarsest, roundoff(x.scalar_type()));
  return coarsest;
}

void note_allowances(Call& call) {
  const Tensors inputs = tensors_in(call.arguments);
  if (inputs.empty()) return;
  call.narrowing = narrowing(call, inputs[0].device());
  call.accumulates_in_place = accumulates_in_place(call, inputs[0].is_cpu());
  call.flushes_fp16 = inputs[0].scalar_type() == at::kHalf && is_product(call) &&
                      traits_of(identify_card(inputs[0].device())).flushes_fp16;
}

Budget budget_for(const Call& call, const at::Tensor& output, double accumulated) {
  const double own = roundoff(output.scalar_type());
  if (own == 0) return {};
  // Below the root of float32's least number a square underflows. Some devices flush there, too.
  constexpr double kUnderflow = 0x1p-63;
  if (call.name_has({"::copy_", "::_to_copy", "::clone", "_local_scalar"})) return {0, kUnderflow};

  const Tensors inputs = tensors_in(call.arguments);
  const double terms = std::max(terms_in_each(call, inputs, output), accumulated);
  const double coarsest = std::max(own, coarsest_roundoff(inputs));
  // Narrow types are computed in float32, whose special functions may be off by a few roundoffs.
  double inner = std::min(coarsest, roundoff(at::kFloat)) * (3 + growth(terms));
  double least_steps = 1;  // of float16's subnormal numbers
  if (coarsest == roundoff(at::kFloat)) inner += call.narrowing;
  const bool half = output.scalar_type() == at::kHalf;
  if (stand_in_for(call) != nullptr || call.name_has({"upsample"}) ||
      (half && call.name_has({"::sigmoid_backward"}))) {
    // These keep their stages in the inputs' type, and vendors approximate their gates.
    inner += std::max(coarsest, call.name_has({"_rnn", "lstm_mps"}) ? 0x1p-18 : 0);
    least_steps += std::sqrt(terms);
  }
  inner += coarsest * std::sqrt(accumulated) / 4;
  if (call.flushes_fp16) {
    inner += roundoff(at::kBFloat16);
    least_steps = 256 * (1 + std::sqrt(terms));  // the least normal number, and one for each term
  }

  constexpr double kLeastHalf = 0x1p-24;
  return {kUnits * (own + inner), half ? kUnits * kLeastHalf / 2 * least_steps : kUnderflow,
          own > roundoff(at::kFloat) ? kBiasUnits * own + 2 * inner : 0};
}

}  // namespace lockstep::audit
