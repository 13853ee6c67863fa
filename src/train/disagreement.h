#pragma once

#include <string>
#include <vector>

#include "checks/majority.h"
#include "ranks/group.h"
#include "records/manifest.h"

namespace lockstep::training {

/// Every rank throws the same one at the same point, so the group can go on to the next model.
struct Disagreement {
  RankFault fault;
  std::string message;
};

/// Every rank calls this alike. The message is the names of `fault.ranks`, and then `what`.
[[noreturn]] void blame(RankGroup& group, const RankFault& fault, const std::string& what);
[[noreturn]] void blame_transit(RankGroup& group, int64_t step, int64_t sender, int64_t receiver);

/// Every rank calls this once for each model, before any other collective, with what kept it from
/// starting, if anything. Throws `Disagreement` unless all are ready to start alike.
void agree_to_start(RankGroup& group, const Training& model, const std::string& failure);

}  // namespace lockstep::training
