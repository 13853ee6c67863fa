#include "audit/stand_ins.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>

#include <limits>

#include "audit/twin.h"
#include "lockstep/error.h"

namespace lockstep::audit {
namespace {

/// A statistic as a forward kernel saves it, in float32. That rounding is no fault, and can be all
/// there is of a gradient that cancels.
at::Tensor as_saved(const at::Tensor& statistic) {
  return statistic.to(at::kFloat).to(at::kDouble);
}

Stack attention(const Call& call) {
  const auto rows = [&](Names names) { return tensor(call, names).contiguous(); };
  const at::Tensor q = rows({"query"});
  const at::Tensor k = rows({"key"});
  const at::Tensor v = rows({"value"});
  auto mask = optional<at::Tensor>(call, {"attn_mask", "attn_bias"});
  if (mask && mask->dtype() == at::kBool) {
    mask = q.new_zeros(mask->sizes()).masked_fill(~*mask, -std::numeric_limits<double>::infinity());
  }
  const bool causal = call.argument({"is_causal"}).toBool();
  const auto scale = optional<double>(call, {"scale"});
  // Each kernel by name, since the user may have switched some off for the portable entry.
  if (call.name_has({"math"})) {
    const bool grouped = q.dim() > 2 && q.size(-3) != k.size(-3);
    return {std::get<0>(
        at::_scaled_dot_product_attention_math(q, k, v, mask, 0, causal, {}, scale, grouped))};
  }
  const auto [y, sums] =
      at::_scaled_dot_product_flash_attention_for_cpu(q, k, v, 0, causal, mask, scale);
  if (!is_backward(call)) return {y};
  const c10::IValue wanted = call.argument({"grad_input_mask"});
  if (!wanted.isNone() && wanted.toBoolList()[3]) throw Error("it differentiates the mask");
  const auto [dq, dk, dv] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
      rows({"grad_out", "grad_out_"}), q, k, v, rows({"out"}), as_saved(sums), 0, causal, mask,
      scale);
  return {dq, dk, dv};
}

/// The saved statistics are left out: some backends save a variance, and others its inverse root.
Stack batch_norm(const Call& call) {
  const at::Tensor x = tensor(call, {"input"});
  const at::Tensor weight = tensor(call, {"weight"});
  const at::Tensor mean = tensor(call, {"running_mean"});
  const at::Tensor variance = tensor(call, {"running_var"});
  const bool training = optional<bool>(call, {"training", "train"}).value_or(true);
  const double epsilon = call.argument({"eps", "epsilon"}).toDouble();
  if (!is_backward(call)) {
    const double momentum = call.argument({"momentum", "exponential_average_factor"}).toDouble();
    return {std::get<0>(at::native_batch_norm(x, weight, tensor(call, {"bias"}), mean, variance,
                                              training, momentum, epsilon))};
  }
  const auto [y, batch_mean, inverse_root] =
      at::native_batch_norm(x, {}, {}, {}, {}, true, 0, epsilon);
  const auto [dx, dw, db] = at::native_batch_norm_backward(
      tensor(call, {"grad_out", "grad_output"}), x, weight, mean, variance, as_saved(batch_mean),
      as_saved(inverse_root), training, epsilon, {true, weight.defined(), weight.defined()});
  return {dx, dw, db};
}

Stack rms_norm_backward(const Call& call) {
  const at::Tensor inverse_root = tensor(call, {"rstd"}).reshape({-1, 1});
  const auto rows = [&](Names names) {
    return tensor(call, names).reshape({inverse_root.size(0), -1});
  };
  const at::Tensor weight = tensor(call, {"weight"});
  const at::Tensor unit = rows({"input"}) * inverse_root;
  const at::Tensor dy = rows({"grad_out"});
  const at::Tensor scaled = weight.defined() ? dy * weight.flatten() : dy;
  return {inverse_root * (scaled - unit * (scaled * unit).mean(1, true)), (dy * unit).sum(0)};
}

Stack linear_backward(const Call& call) {
  const at::Tensor x = tensor(call, {"self"});
  const at::Tensor dy = tensor(call, {"grad_output"});
  const at::Tensor rows = dy.reshape({-1, dy.size(-1)});
  return {dy.matmul(tensor(call, {"weight"})), rows.t().mm(x.reshape({-1, x.size(-1)})),
          rows.sum(0)};
}

}  // namespace

StandIn stand_in_for(const Call& call) {
  if (!call.op.operator_name().overload_name.empty()) return nullptr;
  if (call.name_has({"::_scaled_dot_product_"})) return attention;
  if (call.name_has({"::native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}))
    return batch_norm;
  if (call.name_has({"_fused_rms_norm_backward"})) return rms_norm_backward;
  if (call.name_has({"::linear_backward"})) return linear_backward;
  if (call.name_has({"fused_lstm_cell"})) return lstm_cell;
  if (call.name_has({"fused_gru_cell"})) return gru_cell;
  const bool recurrent = call.name_has({"_cudnn_rnn", "miopen_rnn", "mkldnn_rnn", "lstm_mps"});
  return recurrent && !call.name_has({"flatten_weight"}) ? recurrent_network : nullptr;
}

}  // namespace lockstep::audit
