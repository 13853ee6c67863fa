#pragma once

// Where the audit sits in LibTorch's dispatcher, and what becomes of a call below it.

#include "audit/call.h"

namespace lockstep::audit {

/// The one key that every LibTorch leaves to others and attaches no meaning to. It lies above
/// autocast and autograd. Autograd carries a thread's keys to its workers.
inline constexpr c10::DispatchKey kKey = c10::DispatchKey::DeferredInit;

/// What the audit's own calls must not be seen by.
inline constexpr c10::DispatchKeySet kAbove = c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                              c10::autocast_dispatch_keyset | c10::python_ks |
                                              c10::DispatchKeySet(kKey);

/// Whether a layer below will make other calls in this one's place, which come back to us: autocast
/// with cast arguments, a transform with unwrapped ones, or a composite operator with its parts.
bool comes_back(const c10::OperatorHandle& op, c10::DispatchKeySet keys);

/// Views, allocations and questions about a tensor have no values of their own to judge.
bool computes(const Call& call);

bool is_plain(const at::Tensor& x);
bool is_subclass(const at::Tensor& x);
bool is_in_namespace(const c10::OperatorHandle& op, std::string_view name);

/// Equal for calls that autograd would differentiate in the same way, whatever their sizes. Empty
/// if it will not differentiate this one, or if a stand-in already judges its gradient.
std::string formula_of(const Call& call, c10::DispatchKeySet keys);

}  // namespace lockstep::audit
