#include "audit/values.h"

#include <fmt/format.h>

#include "audit/dispatch.h"

namespace lockstep::audit {

std::string stale_cast(const Call& outer, const Call& inner) {
  for (size_t i = 0; i < outer.arguments.size(); ++i) {
    if (!outer.arguments[i].isTensor() || !inner.arguments[i].isTensor()) continue;
    const at::Tensor &weight = outer.arguments[i].toTensor(), &cast = inner.arguments[i].toTensor();
    // Autocast caches only these.
    if (!weight.defined() || !weight.requires_grad() || !weight.is_leaf() || !is_plain(weight) ||
        !weight.has_storage() || !cast.has_storage() || weight.scalar_type() != at::kFloat ||
        cast.itemsize() != 2) {
      continue;
    }
    const at::Tensor fresh = weight.to(cast.scalar_type());
    const auto stale = fresh.ne(cast).logical_and(fresh.eq(fresh)).sum().item<int64_t>();
    if (stale == 0) continue;
    return fmt::format(
        "{} was given a cast of {} from before that changed; {} of its {} elements differ",
        outer.name(), outer.op.schema().arguments()[i].name(), stale, cast.numel());
  }
  return {};
}

void Overwrites::add(const at::Tensor& tensor, std::string by, uint64_t next_node) {
  overwrites_.emplace(tensor.storage().unsafeGetStorageImpl(),
                      Overwrite{tensor.storage().getWeakStorageImpl(), tensor.data_ptr(),
                                std::move(by), next_node});
}

std::string Overwrites::culprit(const Call& call, uint64_t node) const {
  if (overwrites_.empty() || call.rule.reads_only_shapes) return {};
  for (const at::Tensor& x : tensors_in(call.arguments)) {
    if (!is_plain(x)) continue;
    auto [entry, end] = overwrites_.equal_range(x.storage().unsafeGetStorageImpl());
    for (; entry != end; ++entry) {
      // Another part of the storage, such as the values beside the queries, is unharmed.
      if (entry->second.first == x.data_ptr() && node < entry->second.next_node)
        return entry->second.by;
    }
  }
  return {};
}

}  // namespace lockstep::audit
