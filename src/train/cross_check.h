#pragma once

// A wrong gradient spoils all ranks alike, so no vote on their results could find it. Instead each
// rank repeats its neighbour's work of a step.

#include <functional>
#include <memory>

#include "engine/exchange.h"

namespace lockstep::training {

/// A fused engine on the host, at the weights of the step in dispute.
struct HostEngine {
  std::shared_ptr<kernels::Runner> runner;
  std::unique_ptr<engine::Engine> engine;
  std::unique_ptr<engine::Shards> shards;
};

/// What this rank did in a step that is checked.
struct OwnWork {
  int step = 0;
  int64_t nodes = 0;  // from `fingerprint_of`
};

int64_t fingerprint_of(const std::vector<at::Tensor>& nodes);

/// Every rank calls this between the exchange and the update. A third rank settles a dispute, or
/// with two ranks their hosts. Throws `Disagreement`.
void cross_check(RankGroup& group, engine::Shards& shards, const engine::Exchange& exchange,
                 const OwnWork& own, const std::function<HostEngine()>& open_host);

}  // namespace lockstep::training
