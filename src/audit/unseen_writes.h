#pragma once

// A kernel that bypasses the dispatcher cannot be seen, but its output can: a tensor that was
// allocated empty, and is read before any operator has written it.

#include <c10/core/StorageImpl.h>

#include <map>

#include "audit/call.h"

namespace lockstep::audit {

class UnseenWrites {
 public:
  void note_allocation(const Stack& results);
  /// Whether the call reads such a tensor. Each counts once.
  bool are_read_by(const Call& call);

 private:
  // A weak pointer keeps the address from being used again, and the memory free to go.
  std::map<const c10::StorageImpl*, c10::weak_intrusive_ptr<c10::StorageImpl>> unwritten_;
};

}  // namespace lockstep::audit
