// Portable forms of the operators that only some backends have. They read arguments by name, so
// one serves a whole family.

#include <ATen/TensorOperators.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gru.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/rnn_relu.h>
#include <ATen/ops/rnn_tanh.h>
#include <torch/csrc/autograd/autograd.h>

#include <future>
#include <limits>

#include "audit/twin.h"
#include "lockstep/error.h"

namespace lockstep::audit {
namespace {

using Names = std::initializer_list<std::string_view>;

template <class T>
std::optional<T> optional(const Call& call, Names names) {
  return call.argument(names).toOptional<T>();
}

/// Undefined if it is absent.
at::Tensor tensor(const Call& call, Names names) {
  return optional<at::Tensor>(call, names).value_or(at::Tensor());
}

bool is_backward(const Call& call) {
  return call.name_has({"backward"});
}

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

/// The tensors of a call of cuDNN's, MIOpen's, oneDNN's or MPS's recurrent network.
struct Network {
  at::Tensor input;
  Tensors states, weights;

  explicit Network(const Call& call)
      : input(tensor(call, {"input"})),
        states(tensors_in({call.argument({"hx", "hx_"}), call.argument({"cx", "cx_", "cx_tmp"})})) {
    for (const char* name :
         {"weight", "params", "weight0", "weight1", "weight2", "weight3", "weight4"}) {
      for (const at::Tensor& weight : tensors_in(call.argument({name}))) weights.push_back(weight);
    }
  }

  /// Autocast hands cuDNN each weight as one column.
  Tensors shaped_weights(const Call& call) const {
    const auto each_layer = optional<int64_t>(call, {"weight_stride0"});
    if (!each_layer) return weights;
    constexpr std::array kGates{1, 1, 4, 3};  // by mode
    const int64_t width = call.argument({"hidden_size"}).toInt();
    const int64_t rows = kGates.at(call.argument({"mode"}).toInt()) * width;
    Tensors shaped;
    for (const at::Tensor& weight : weights) {
      const int64_t place = std::ssize(shaped) % *each_layer;
      const bool projects = place == *each_layer - 1 && place % 2 == 0;
      shaped.push_back(place < 2  ? weight.reshape({rows, -1})
                       : projects ? weight.reshape({-1, width})
                                  : weight.flatten());
    }
    return shaped;
  }

  /// The output and the last states.
  Tensors run(const Call& call) const {
    const c10::IValue packing = call.argument({"batch_sizes"});
    if (!packing.isNone() && !packing.toListRef().empty()) throw Error("its sequences are packed");
    const auto flag = [&](Names names) { return optional<bool>(call, names).value_or(false); };
    const bool biases = flag({"has_biases"}) || optional<int64_t>(call, {"weight_stride0"}) >= 4;
    if (call.name_has({"mkldnn"})) {  // one layer of an LSTM, in one direction, time first
      const auto ordered = [&](const at::Tensor& x) { return flag({"reverse"}) ? x.flip(0) : x; };
      const auto state = [&](int i) { return states.at(i).reshape({1, input.size(1), -1}); };
      const auto [y, h, c] = at::lstm(ordered(input), {state(0), state(1)},
                                      at::TensorList(weights).slice(0, biases ? 4 : 2), biases, 1,
                                      0, false, false, false);
      return {ordered(y), h.view_as(states[0]), c.view_as(states[1])};
    }
    const int64_t layers = call.argument({"num_layers"}).toInt();
    const bool both = flag({"bidirectional"});
    const bool batch_first = flag({"batch_first"});
    if (states.size() == 2) {
      const auto [y, h, c] = at::lstm(input, states, shaped_weights(call), biases, layers, 0, false,
                                      both, batch_first);
      return {y, h, c};
    }
    const auto with = [&](const auto& network) {
      const auto [y, h] = network(input, states.at(0), shaped_weights(call), biases, layers, 0.0,
                                  false, both, batch_first);
      return Tensors{y, h};
    };
    const int64_t mode = call.argument({"mode"}).toInt();  // as cuDNN numbers them
    if (mode == 0) return with([](const auto&... all) { return at::rnn_relu(all...); });
    if (mode == 1) return with([](const auto&... all) { return at::rnn_tanh(all...); });
    return with([](const auto&... all) { return at::gru(all...); });
  }

  /// Replaces each tensor by its gradient.
  void differentiate(const Call& call) {
    Tensors leaves;
    const auto for_each = [&](const auto& visit) {
      visit(input);
      for (at::Tensor& state : states) visit(state);
      for (at::Tensor& weight : weights) visit(weight);
    };
    for_each([&](at::Tensor& x) { leaves.push_back(x = x.detach().requires_grad_()); });
    const Tensors outputs = run(call);
    const Tensors seeds{tensor(call, {"grad_output", "grad_y"}), tensor(call, {"grad_hy"}),
                        tensor(call, {"grad_cy"})};
    at::Tensor root = input.new_zeros({});
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (seeds[i].defined()) root = root + (outputs[i] * seeds[i].view_as(outputs[i])).sum();
    }
    const Tensors gradients = torch::autograd::grad({root}, leaves, {}, false, false, true);
    auto next = gradients.begin();
    for_each([&](at::Tensor& x) { x = *next++; });
  }
};

Stack recurrent_network(const Call& call) {
  Network net(call);
  if (!is_backward(call)) {
    const Tensors outputs = net.run(call);
    return {outputs.begin(), outputs.end()};
  }
  // This thread is below autograd, and may be one of its workers. A new one is neither.
  std::async(std::launch::async, [&] { net.differentiate(call); }).get();
  if (call.name_has({"mps"})) return {net.input, net.states, net.weights};
  net.states.resize(2);
  if (!call.name_has({"mkldnn"})) return {net.input, net.states[0], net.states[1], net.weights};
  const Tensors& w = net.weights;
  return {net.input, w[0], w[1], w[2], w[3], net.states[0], net.states[1]};
}

/// The gates of a fused cell of a GPU, from the "input" or the "hidden" side.
at::Tensor gates_of(const Call& call, const std::string& side) {
  const at::Tensor gates = tensor(call, {side + "_gates"});
  const at::Tensor bias = tensor(call, {side + "_bias"});
  return bias.defined() ? gates + bias : gates;
}

Stack lstm_cell(const Call& call) {
  const at::Tensor cx = tensor(call, {"cx"});
  if (!is_backward(call)) {
    const Tensors z = (gates_of(call, "input") + gates_of(call, "hidden")).chunk(4, 1);
    const Tensors gates{z[0].sigmoid(), z[1].sigmoid(), z[2].tanh(), z[3].sigmoid()};
    const at::Tensor cy = gates[1] * cx + gates[0] * gates[2];
    return {gates[3] * cy.tanh(), cy, at::cat(gates, 1)};
  }
  const Tensors gates = tensor(call, {"workspace"}).chunk(4, 1);
  const auto &i = gates[0], &f = gates[1], &g = gates[2], &o = gates[3];
  const at::Tensor zeros = cx.new_zeros(cx.sizes());
  const at::Tensor dh = optional<at::Tensor>(call, {"grad_hy"}).value_or(zeros);
  const at::Tensor t = tensor(call, {"cy"}).tanh();
  const at::Tensor dc =
      optional<at::Tensor>(call, {"grad_cy"}).value_or(zeros) + dh * o * (1 - t * t);
  const at::Tensor dz = at::cat(
      {dc * g * i * (1 - i), dc * cx * f * (1 - f), dc * i * (1 - g * g), dh * t * o * (1 - o)}, 1);
  return {dz, dc * f, dz.sum(0)};
}

Stack gru_cell(const Call& call) {
  if (!is_backward(call)) {
    const Tensors x = gates_of(call, "input").chunk(3, 1);
    const Tensors h = gates_of(call, "hidden").chunk(3, 1);
    const at::Tensor hx = tensor(call, {"hx"});
    const at::Tensor r = (x[0] + h[0]).sigmoid();
    const at::Tensor z = (x[1] + h[1]).sigmoid();
    const at::Tensor n = (x[2] + r * h[2]).tanh();
    return {n + z * (hx - n), at::cat({r, z, n, hx, h[2]}, 1)};
  }
  const Tensors saved = tensor(call, {"workspace"}).chunk(5, 1);
  const auto &r = saved[0], &z = saved[1], &n = saved[2], &hx = saved[3], &hn = saved[4];
  const at::Tensor dh = tensor(call, {"grad_hy"});
  const at::Tensor dn = dh * (1 - z) * (1 - n * n);
  const at::Tensor dr = dn * hn * r * (1 - r);
  const at::Tensor dz = dh * (hx - n) * z * (1 - z);
  const at::Tensor of_input = at::cat({dr, dz, dn}, 1);
  const at::Tensor of_hidden = at::cat({dr, dz, dn * r}, 1);
  return {of_input, of_hidden, dh * z, of_input.sum(0), of_hidden.sum(0)};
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
