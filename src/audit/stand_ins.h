#pragma once

// Portable forms of the operators that only some backends have. They read arguments by name, so
// one serves a whole family.

#include <optional>

#include "audit/call.h"

namespace lockstep::audit {

using Names = std::initializer_list<std::string_view>;

template <class T>
std::optional<T> optional(const Call& call, Names names) {
  return call.argument(names).toOptional<T>();
}

/// Undefined if it is absent.
inline at::Tensor tensor(const Call& call, Names names) {
  return optional<at::Tensor>(call, names).value_or(at::Tensor());
}

inline bool is_backward(const Call& call) {
  return call.name_has({"backward"});
}

// In recurrent_stand_ins.cpp. Each serves the forward and the backward operator.
Stack recurrent_network(const Call& call);
Stack lstm_cell(const Call& call);
Stack gru_cell(const Call& call);

}  // namespace lockstep::audit
