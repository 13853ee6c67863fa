#include "audit/unseen_writes.h"

namespace lockstep::audit {

void UnseenWrites::note_allocation(const Stack& results) {
  std::erase_if(unwritten_, [](const auto& entry) { return entry.second.expired(); });
  for (const at::Tensor& x : tensors_in(results)) {
    if (!x.has_storage() || x.numel() == 0) continue;
    unwritten_.emplace(x.storage().unsafeGetStorageImpl(), x.storage().getWeakStorageImpl());
  }
}

bool UnseenWrites::are_read_by(const Call& call) {
  if (call.rule.reads_only_shapes) return false;
  bool read = false;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    for (const at::Tensor& x : tensors_in(call.arguments[i])) {
      const bool unwritten =
          x.has_storage() && unwritten_.erase(x.storage().unsafeGetStorageImpl()) > 0;
      read = read || (unwritten && !call.writes(i));
    }
  }
  return read;
}

}  // namespace lockstep::audit
