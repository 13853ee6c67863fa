#pragma once

// Some models magnify rounding past any fixed budget: a layer norm over two features, or a gradient
// whose terms cancel. This measures by how much. See docs/verification.md.

#include <functional>
#include <vector>

#include "checks/live/agreement.h"

namespace lockstep::checks {

using PassAt = std::function<PassResult(const Values& weights)>;

/// `errors` are those of `pass_errors` against `truth`. A tensor's budget becomes, where that is
/// more, ten times what it moves by when `weights` are nudged by a rounding. `base` is the pass at
/// the weights themselves. It and `pass_at` must be known to be free of faults, which would pass
/// for rounding.
std::vector<LayerError> allow_for_conditioning(std::vector<LayerError> errors, const Model& model,
                                               const Values& weights, const PassResult& base,
                                               const PassAt& pass_at, const PassResult& truth,
                                               const PassBudget& budget);

}  // namespace lockstep::checks
