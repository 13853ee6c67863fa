#pragma once

#include "kernels/math/elementary.h"

namespace lockstep::kernels {

/// PyTorch's GRU cell; see stages/recurrence.h for the contract.
struct GruCell {
  static constexpr int kGates = 3;  // reset, update, candidate
  static constexpr int kSaved = 4;  // the gates, then the candidate's hidden part
  static constexpr bool kOneGradient = false;

  template <class V>
  static LOCKSTEP_INLINE V forward(const V* from_input, const V* from_hidden, V previous,
                                   V /*memory*/, V* saved) {
    saved[0] = sigmoid(from_input[0] + from_hidden[0]);
    saved[1] = sigmoid(from_input[1] + from_hidden[1]);
    saved[2] = tanh(mul_add(saved[0], from_hidden[2], from_input[2]));
    saved[3] = from_hidden[2];
    return mul_add(saved[1], previous - saved[2], saved[2]);
  }

  /// `carry` is the gradient that reaches the previous output past the gates.
  template <class V>
  static LOCKSTEP_INLINE void backward(const V* saved, V previous, V /*memory*/, V d_hidden,
                                       V& carry, V* d_from_input, V* d_from_hidden) {
    const V one = 1.0F;
    const V total = d_hidden + carry;
    const V d_candidate = total * (one - saved[1]) * mul_add(-saved[2], saved[2], one);
    d_from_input[0] = d_candidate * saved[3] * (saved[0] * (one - saved[0]));
    d_from_input[1] = total * (previous - saved[2]) * (saved[1] * (one - saved[1]));
    d_from_input[2] = d_candidate;
    d_from_hidden[0] = d_from_input[0];
    d_from_hidden[1] = d_from_input[1];
    d_from_hidden[2] = d_candidate * saved[0];
    carry = total * saved[1];
  }
};

}  // namespace lockstep::kernels
