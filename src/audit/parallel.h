#pragma once

#include <cstdint>
#include <functional>

namespace lockstep::audit {

/// Calls `work` for each index below `count`, on LibTorch's threads. An operator that is called
/// from those starts no more of them. A lone index is done here.
void in_parallel(int64_t count, const std::function<void(int64_t)>& work);

}  // namespace lockstep::audit
