#pragma once

#include "checks/live/agreement.h"

namespace lockstep::checks {

/// Two, so that the second meets moments that are not zero.
inline constexpr int kCheckedUpdates = 2;

/// Updates a fused engine from `weights`, on the gradients that it holds, and compares weights and
/// moments with AdamW in double. The engine must have been fed `kCheckedUpdates` slots at the full
/// rate. LibTorch's updates are left to the audit.
std::vector<LayerError> update_errors(engine::Engine& engine, const Model& model,
                                      const Values& weights, const engine::Reals& gradients);

}  // namespace lockstep::checks
