#pragma once

// Each operator in ordinary LibTorch operators; these define what is right. Arguments have been
// checked. They are declared without LibTorch so that only this folder pays for its headers.

#include "ops/task_ops.h"

namespace lockstep::reference {

Value linear(Value x, const Affine& map);
Value normalize(Value x, const Affine& norm);
Value add(Value a, Value b);
Value activate(Activation kind, Value x, std::optional<Value> factor);
std::vector<Value> split(Value x, const std::vector<int>& widths);
Value broadcast(const Param& param, Value like);
Value as_value(const Param& param, Pass& pass);
Value shift(Value x, int offset);
Value convolve(Value x, const Affine& filter, int left_padding, int dilation);
Value convolve_depthwise(Value x, const Affine& filter);
Value lstm(Value x, const Affine& input, const Affine& hidden);
Value gru(Value x, const Affine& input, const Affine& hidden);
Value attend(Value query, Value key, Value value, int heads);
Value convolve_state_space(Value x, const StateSpace& system);
Value selective_scan(Value u, Value delta, Value b, Value c, const Param& log_rate,
                     const Param& skip);
Value headed_scan(const HeadedScan& in, const Param& skip);
Value rotate(Value x, const Param& bias, Value turn, Value delta);
Value regroup(Value x, Axis from, Axis to);
Value axis_mean(Value x, Axis axis);
Value attend_along_axis(Value x, Value query, Value key, const Param& bias, Axis axis);
Value turn_by_position(Value x, int head_width);
Value attend_causally(Value query, Value key, Value value, int heads);
NoiseBatch noise_batch(Pass& pass);
Value detach(Value x);
void squared_error(Value x, std::optional<Value> target, bool is_the_loss);
Value embed(Pass& pass, const Param& table);
Value next_token_losses(Value x, const Param& table);

}  // namespace lockstep::reference
