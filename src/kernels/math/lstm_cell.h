#pragma once

#include "kernels/math/elementary.h"

namespace lockstep::kernels {

/// PyTorch's LSTM cell; see stages/recurrence.h for the contract.
struct LstmCell {
  static constexpr int kGates = 4;  // input, forget, candidate, output
  static constexpr int kSaved = 5;  // the gates, then the cell state
  static constexpr bool kOneGradient = true;

  template <class V>
  static LOCKSTEP_INLINE V forward(const V* from_input, const V* from_hidden, V /*previous*/,
                                   V memory, V* saved) {
    saved[0] = sigmoid(from_input[0] + from_hidden[0]);
    saved[1] = sigmoid(from_input[1] + from_hidden[1]);
    saved[2] = tanh(from_input[2] + from_hidden[2]);
    saved[3] = sigmoid(from_input[3] + from_hidden[3]);
    saved[4] = mul_add(saved[1], memory, saved[0] * saved[2]);
    return saved[3] * tanh(saved[4]);
  }

  /// `carry` is the gradient of the cell state.
  template <class V>
  static LOCKSTEP_INLINE void backward(const V* saved, V /*previous*/, V memory, V d_hidden,
                                       V& carry, V* d_from_input, V* /*d_from_hidden*/) {
    const V one = 1.0F;
    const V squashed = tanh(saved[4]);
    const V d_cell = mul_add(d_hidden * saved[3], mul_add(-squashed, squashed, one), carry);
    d_from_input[0] = d_cell * saved[2] * (saved[0] * (one - saved[0]));
    d_from_input[1] = d_cell * memory * (saved[1] * (one - saved[1]));
    d_from_input[2] = d_cell * saved[0] * mul_add(-saved[2], saved[2], one);
    d_from_input[3] = d_hidden * squashed * (saved[3] * (one - saved[3]));
    carry = d_cell * saved[1];
  }
};

}  // namespace lockstep::kernels
