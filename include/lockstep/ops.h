#pragma once

// The operators that models are written in. Each checks its arguments, then either runs on
// LibTorch (the reference path) or records our own kernels (the fused path).

#include <optional>
#include <utility>
#include <vector>

#include "lockstep/activation.h"
#include "lockstep/error.h"
#include "lockstep/weights.h"

namespace lockstep {

class Pass;

/// Activations of shape (lines, length, width), within one pass through a model.
struct Value {
  Pass* pass = nullptr;
  int id = -1;
  int lines = 0;
  int length = 0;
  int width = 0;
};

/// One of a model's tensors; see `ParameterScope`.
struct Param {
  int index = -1;
  Shape shape;
};

/// A weight, and a bias if there is one.
struct Affine {
  Param weight;
  std::optional<Param> bias;
};

/// Thrown when a model needs something that the fused path lacks. `--kernels auto` then takes the
/// reference path and records the message.
class NoFusedKernel : public Error {
 public:
  using Error::Error;
};

/// x·Wᵀ + b, with W of shape (out, in).
Value linear(Value x, const Affine& map);

/// Layer norm over the width; without a bias, RMS norm.
Value normalize(Value x, const Affine& norm);

Value operator+(Value a, Value b);
Value activate(Activation kind, Value x);
/// factor·kind(x).
Value gate(Value factor, Activation kind, Value x);

/// Cuts the width into consecutive parts.
std::vector<Value> split(Value x, const std::vector<int>& widths);
/// A parameter's elements as the features of every position of `like`.
Value broadcast(const Param& param, Value like);
/// A parameter of shape (lines, length, width) as it is.
Value as_value(const Param& param, Pass& pass);

/// Position t holds x[t + offset], or zeros past the ends of the line.
Value shift(Value x, int offset);
/// A convolution along lines, with W of shape (out, in, taps). Tap j of position t reads position
/// t − left_padding + j·dilation.
Value convolve(Value x, const Affine& filter, int left_padding, int dilation);
/// A causal convolution of each feature alone, with W of shape (width, 1, taps).
Value convolve_depthwise(Value x, const Affine& filter);

/// One layer with PyTorch's equations and gate order, from a zero state. Both maps have biases.
Value lstm(Value x, const Affine& input, const Affine& hidden);
Value gru(Value x, const Affine& input, const Affine& hidden);

/// softmax(q·kᵀ/√(width/heads))·v within each line, by heads of adjacent features.
Value attend(Value query, Value key, Value value, int heads);

/// λ = −exp(log_decay) + i·frequency_sign·frequency. With `p` this is S4, and otherwise S4D.
struct StateSpace {
  Param log_step;          // width elements
  Param log_decay;         // (width, modes)
  Param frequency;         // (width, modes)
  std::optional<Param> b;  // width × modes × 2 elements, as are `c` and `p`; 1 if absent
  Param c;
  std::optional<Param> p;
  Param skip;  // width elements
  int frequency_sign = 1;
};

/// skip·x plus the causal convolution of x with the system's kernel.
Value convolve_state_space(Value x, const StateSpace& system);

/// Mamba's scan. `log_rate` is (width, state); `b` and `c` are `state` wide.
Value selective_scan(Value u, Value delta, Value b, Value c, const Param& log_rate,
                     const Param& skip);

/// The scan of Mamba-2 and Mamba-3. Per head, y[t] = skip·v[t] + now[t]·(q[t]·k[t])·v[t] +
/// Σ_{s<t} exp(−rate[s+1] − … − rate[t])·carry[s]·(q[t]·k[s])·v[s].
struct HeadedScan {
  Value query, key;  // `state` wide if the heads share them, else heads·state
  Value value;
  Value rate, carry, now;  // one feature a head
  int state = 0;
};
Value headed_scan(const HeadedScan& in, const Param& skip);

/// Mamba-3's keys and queries: per head, x + bias with its first width/2 features turned in pairs
/// by the running sum of π·turn·delta. The biases hold heads × width elements.
std::pair<Value, Value> rotate(Value key, Value query, const Param& key_bias,
                               const Param& query_bias, Value turn, Value delta);

}  // namespace lockstep
