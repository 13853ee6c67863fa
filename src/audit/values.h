#pragma once

// Faults between calls: each call is right, but reads a value that is not what it should be.

#include <c10/core/StorageImpl.h>

#include <map>

#include "audit/call.h"

namespace lockstep::audit {

/// `outer` went into autocast, and `inner` is the same call as it came out. Says which weight's
/// cached cast is out of date; empty if none is.
std::string stale_cast(const Call& outer, const Call& inner);

/// Tensors that a kernel changed without telling autograd.
class Overwrites {
 public:
  /// `next_node` is the number that autograd's next node had, before the kernel.
  void add(const at::Tensor& tensor, std::string by, uint64_t next_node);
  /// For a call in the backward of node `node`: what overwrote a tensor that it reads, since that
  /// node saved it. Empty if nothing did.
  std::string culprit(const Call& call, uint64_t node) const;

 private:
  struct Overwrite {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // keeps its address from being used again
    const void* first;
    std::string by;
    uint64_t next_node;
  };
  std::multimap<const c10::StorageImpl*, Overwrite> overwrites_;
};

}  // namespace lockstep::audit
