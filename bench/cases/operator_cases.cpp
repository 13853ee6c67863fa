#include "cases/operator_cases.h"

#include <cmath>
#include <numbers>

#include "cases/operands.h"
#include "ops/lattice_ops.h"

namespace lockstep::cases {
namespace {

using Make = std::function<Body(const Operands&)>;

Value product(Value a, Value b) {
  return gate(a, Activation::kIdentity, b);
}

/// A width of 0 stands for the case's own.
Make linear_case(int inputs, int outputs, bool bias) {
  return [=](const Operands& o) -> Body {
    const int in = inputs == 0 ? o.width : inputs;
    const Input x = o.input("x", in);
    const Affine map = o.affine("map", {outputs == 0 ? o.width : outputs, in}, bias);
    return [=](Pass& pass) { return linear(x(pass), map); };
  };
}

Make norm_case(bool bias) {
  return [=](const Operands& o) -> Body {
    // Narrower rows normalise to constants, whose gradients are all rounding.
    o.need(o.width >= 3, "a width of at least 3");
    const Input x = o.input("x", o.width, -1, 3);
    const Affine norm = o.affine("norm", {o.width}, bias);
    return [=](Pass& pass) { return normalize(x(pass), norm); };
  };
}

Body add_case(const Operands& o) {
  const Input a = o.input("a", o.width);
  const Input b = o.input("b", o.width);
  return [=](Pass& pass) { return a(pass) + b(pass); };
}

Make activation_case(Activation kind) {
  return [=](const Operands& o) -> Body {
    const Input x = o.input("x", o.width, -5, 5);
    return [=](Pass& pass) { return activate(kind, x(pass)); };
  };
}

Body gate_case(const Operands& o) {
  const Input factor = o.input("factor", o.width);
  const Input x = o.input("x", o.width, -5, 5);
  return [=](Pass& pass) { return gate(factor(pass), Activation::kSilu, x(pass)); };
}

Body split_case(const Operands& o) {
  const int width = o.width;
  const Input x = o.input("x", 3 * width);
  return [=](Pass& pass) {
    const std::vector<Value> parts = split(x(pass), {width, width, width});
    return product(parts[0], parts[1]) + parts[2];
  };
}

Body broadcast_case(const Operands& o) {
  const Input x = o.input("x", o.width);
  const Param row = o.uniform("row", {o.width});
  return [=](Pass& pass) {
    const Value value = x(pass);
    return value + broadcast(row, value);
  };
}

Make shift_case(int offset) {
  return [=](const Operands& o) -> Body {
    const Input x = o.input("x", o.width);
    return [=](Pass& pass) { return shift(x(pass), offset); };
  };
}

Make convolution_case(int left_padding, int dilation) {
  return [=](const Operands& o) -> Body {
    const Input x = o.input("x", o.width);
    const Affine filter = o.affine("filter", {o.width, o.width, 3});
    return [=](Pass& pass) { return convolve(x(pass), filter, left_padding, dilation); };
  };
}

Body depthwise_case(const Operands& o) {
  const Input x = o.input("x", o.width);
  const Affine filter = o.affine("filter", {o.width, 1, 4});
  return [=](Pass& pass) { return convolve_depthwise(x(pass), filter); };
}

Make recurrent_case(decltype(lstm)* sweep, int gates) {
  return [=](const Operands& o) -> Body {
    const Input x = o.input("x", o.width);
    const Affine input = o.affine("input", {gates * o.width, o.width});
    const Affine hidden = o.affine("hidden", {gates * o.width, o.width});
    return [=](Pass& pass) { return sweep(x(pass), input, hidden); };
  };
}

Make attention_case(Axis axis) {
  return [=](const Operands& o) -> Body {
    o.need(o.width % o.heads == 0, "heads that divide the width");
    const Input query = o.along(axis, "query", o.width);
    const Input key = o.along(axis, "key", o.width);
    const Input value = o.along(axis, "value", o.width);
    return [=, heads = o.heads](Pass& pass) {
      const Value q = query(pass);
      const Value k = key(pass);
      return attend(q, k, value(pass), heads);
    };
  };
}

enum class System { kS4dLin, kS4dLegs, kS4 };

Make state_space_case(System kind) {
  return [=](const Operands& o) -> Body {
    const int modes = (o.state + 1) / 2;
    const Shape complex{o.width, modes, 2};
    const Input x = o.input("x", o.width);
    const Operands kernel = o.with(Gradient::kCancelling);
    StateSpace system;
    system.log_step = kernel.uniform("kernel.log_step", {o.width}, std::log(0.001), std::log(0.1));
    system.log_decay = kernel.uniform("kernel.log_decay", {o.width, modes}, -1, 0);
    system.frequency =
        kernel.uniform("kernel.frequency", {o.width, modes}, 0, std::numbers::pi * modes);
    system.c = kernel.uniform("kernel.C", complex);
    system.skip = o.uniform("skip", {o.width});
    if (kind != System::kS4dLin) {
      system.b = kernel.uniform("kernel.B", complex);
      system.frequency_sign = -1;
    }
    if (kind == System::kS4) system.p = kernel.uniform("kernel.P", complex);
    return [=](Pass& pass) { return convolve_state_space(x(pass), system); };
  };
}

Body selective_scan_case(const Operands& o) {
  const Input u = o.input("u", o.width);
  const Input delta = o.input("delta", o.width, 0.001, 0.3);
  const Input b = o.input("B", o.state);
  const Input c = o.input("C", o.state);
  const Param log_rate = o.uniform("log_rate", {o.width, o.state}, -2, 2);
  const Param skip = o.uniform("skip", {o.width});
  return [=](Pass& pass) {
    const std::vector<Value> in{u(pass), delta(pass), b(pass), c(pass)};
    return selective_scan(in[0], in[1], in[2], in[3], log_rate, skip);
  };
}

Make headed_scan_case(bool shared_keys) {
  return [=](const Operands& o) -> Body {
    o.need(o.width % o.heads == 0, "heads that divide the width");
    const int keys = shared_keys ? o.state : o.heads * o.state;
    const Input query = o.input("query", keys);
    const Input key = o.input("key", keys);
    const Input value = o.input("value", o.width);
    const Input rate = o.input("rate", o.heads, 0.001, 0.3);
    const Input carry = o.input("carry", o.heads, 0.001, 0.3);
    const Input now = o.input("now", o.heads, 0.001, 0.3);
    const Param skip = o.uniform("skip", {o.heads});
    return [=, state = o.state](Pass& pass) {
      return headed_scan(
          {query(pass), key(pass), value(pass), rate(pass), carry(pass), now(pass), state}, skip);
    };
  };
}

Body rotate_case(const Operands& o) {
  const int turns = (o.state + 3) / 4;
  const Input key = o.input("key", 4 * turns);
  const Input query = o.input("query", 4 * turns);
  const Param key_bias = o.uniform("key_bias", {o.heads, 4 * turns});
  const Param query_bias = o.uniform("query_bias", {o.heads, 4 * turns});
  const Input turn = o.input("turn", turns, -1, 1);
  const Input delta = o.input("delta", o.heads, 0.001, 0.3);
  return [=](Pass& pass) {
    const std::vector<Value> in{key(pass), query(pass), turn(pass), delta(pass)};
    const auto [k, q] = rotate(in[0], in[1], key_bias, query_bias, in[2], in[3]);
    return product(k, q);  // a sum's squares would not depend on the angles
  };
}

/// Through the lines of every axis in turn, and back to time.
Body regroup_case(const Operands& o) {
  const Input x = o.input("x", o.width);
  return [=](Pass& pass) {
    const int axes = pass.grid().last_axis() + 1;
    Value value = x(pass);
    for (Axis axis = 0; axis < axes; ++axis) {
      value = regroup(value, axis, (axis + 1) % axes);
      pass.observe("lines of axis " + std::to_string((axis + 1) % axes), value);
    }
    return value;
  };
}

Make flatten_case(Axis from, Axis to) {
  return [=](const Operands& o) -> Body {
    const Input x = o.along(from, "x", o.width);
    return [=](Pass& pass) { return regroup(x(pass), from, to); };
  };
}

enum class Which { kFirst, kMiddle, kLast };

Axis lattice_axis(const Operands& o, Which which) {
  const int rank = o.grid.lattice.rank();
  o.need(rank >= 1, "a lattice with an axis");
  o.need(which != Which::kMiddle || rank >= 3, "a lattice with three axes");
  return which == Which::kFirst ? 1 : which == Which::kMiddle ? 2 : rank;
}

Make axis_mean_case(Which which) {
  return [=](const Operands& o) -> Body {
    const Axis axis = lattice_axis(o, which);
    const Input x = o.along(o.grid.last_axis(), "x", o.width);
    return [=](Pass& pass) { return axis_mean(x(pass), axis); };
  };
}

Make axis_attention_case(Which which) {
  return [=](const Operands& o) -> Body {
    const Axis axis = lattice_axis(o, which);
    const int length = o.grid.length(axis);
    const Shape pooled{o.grid.batch * o.grid.t_len, length, o.width};
    const Input x = o.along(o.grid.last_axis(), "x", o.width);
    const Input query{o.uniform("query", pooled, -2, 2)};
    const Input key{o.uniform("key", pooled, -2, 2)};
    const Param bias = o.uniform("bias", {length, length});
    return [=](Pass& pass) {
      const std::vector<Value> in{x(pass), query(pass), key(pass)};
      return attend_along_axis(in[0], in[1], in[2], bias, axis);
    };
  };
}

}  // namespace

const std::vector<OperatorCase>& operator_cases() {
  using enum Activation;
  using enum Which;
  static const std::vector<OperatorCase> table{
      {"linear", "width to width, with bias", linear_case(0, 0, true)},
      {"linear_from_1", "one feature to width, with bias", linear_case(1, 0, true)},
      {"linear_to_1", "width to one feature, with bias", linear_case(0, 1, true)},
      {"linear_to_7", "width to seven features, no bias", linear_case(0, 7, false)},
      {"layer_norm", "normalize, with bias", norm_case(true)},
      {"rms_norm", "normalize, no bias", norm_case(false)},
      {"add", "a + b", add_case},
      {"identity", "activate", activation_case(kIdentity)},
      {"relu", "activate", activation_case(kRelu)},
      {"gelu", "activate", activation_case(kGelu)},
      {"silu", "activate", activation_case(kSilu)},
      {"sigmoid", "activate", activation_case(kSigmoid)},
      {"one_minus_sigmoid", "activate", activation_case(kOneMinusSigmoid)},
      {"softplus", "activate", activation_case(kSoftplus)},
      {"tanh", "activate", activation_case(kTanh)},
      {"exp", "activate", activation_case(kExp)},
      {"decay_rate", "activate", activation_case(kDecayRate)},
      {"gate", "factor * silu(x)", gate_case},
      {"split", "a * b + c, of the three parts of one value", split_case},
      {"broadcast", "x + one row", broadcast_case},
      {"shift_ahead", "shift by 1", shift_case(1)},
      {"shift_back", "shift by -2", shift_case(-2)},
      {"convolve", "three taps, centred", convolution_case(1, 1)},
      {"convolve_dilated", "three taps, causal, dilation 2", convolution_case(4, 2)},
      {"convolve_depthwise", "four taps, causal", depthwise_case},
      {"lstm", "one layer", recurrent_case(lstm, 4)},
      {"gru", "one layer", recurrent_case(gru, 3)},
      {"attend", "along time", attention_case(0)},
      {"attend_flattened", "over all present cells of a sample", attention_case(kFlattened)},
      {"s4d_lin", "convolve_state_space, diagonal", state_space_case(System::kS4dLin)},
      {"s4d_legs", "convolve_state_space, diagonal with B", state_space_case(System::kS4dLegs)},
      {"s4", "convolve_state_space, diagonal plus low rank", state_space_case(System::kS4)},
      {"selective_scan", "Mamba's scan", selective_scan_case},
      {"headed_scan_shared", "Mamba-2's scan: the heads share keys", headed_scan_case(true)},
      {"headed_scan", "Mamba-3's scan: each head has keys", headed_scan_case(false)},
      {"rotate", "Mamba-3's rotation, then key * query", rotate_case},
      {"regroup", "through the lines of every axis, and back", regroup_case},
      {"flatten", "regroup, to one line a sample", flatten_case(0, kFlattened)},
      {"unflatten", "regroup, from one line a sample", flatten_case(kFlattened, 0)},
      {"axis_mean_first", "the lattice's first axis", axis_mean_case(kFirst)},
      {"axis_mean_middle", "the second of three or more axes", axis_mean_case(kMiddle)},
      {"axis_mean_last", "the lattice's last axis", axis_mean_case(kLast)},
      {"attend_axis_first", "the lattice's first axis", axis_attention_case(kFirst)},
      {"attend_axis_middle", "the second of three or more axes", axis_attention_case(kMiddle)},
      {"attend_axis_last", "the lattice's last axis", axis_attention_case(kLast)},
  };
  return table;
}

}  // namespace lockstep::cases
