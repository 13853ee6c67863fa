#include "train/disagreement.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"

namespace lockstep::training {

void blame(RankGroup& group, const RankFault& fault, const std::string& what) {
  const std::vector<std::string> all = group.gather_names();
  std::vector<std::string> names;
  for (const int64_t rank : fault.ranks) names.push_back(all.at(rank));
  const bool is_each = fault.kind == "setup" || fault.kind == "all-reduce";
  throw Disagreement{fault, join(names, is_each ? ", " : " or ", 4) + what};
}

void blame_transit(RankGroup& group, int64_t step, int64_t sender, int64_t receiver) {
  const std::vector<std::string> names = group.gather_names();
  throw Disagreement{{"transit", step, {sender, receiver}},
                     fmt::format("a message from {} to {} was spoilt in transit at step {}",
                                 names.at(sender), names.at(receiver), step)};
}

void agree_to_start(RankGroup& group, const Training& model, const std::string& failure) {
  const std::vector<std::string> failures = group.gather_text(failure);
  RankFault fault{"setup", std::nullopt, {}};
  for (int rank = 0; rank < group.size(); ++rank) {
    if (!failures[rank].empty()) fault.ranks.push_back(rank);
  }
  if (!fault.ranks.empty()) blame(group, fault, " could not start: " + failures[fault.ranks[0]]);

  const std::vector<std::string> starts = group.gather_text(model.path + model.init_sha256);
  std::vector<checks::Vote<int64_t>> votes;
  for (int rank = 0; rank < group.size(); ++rank) {
    votes.push_back({rank, std::ranges::find(starts, starts[rank]) - starts.begin()});
  }
  fault.ranks = outvoted(votes);
  if (!fault.ranks.empty()) {
    blame(group, fault, " did not have the same starting weights and path as the other ranks");
  }
}

}  // namespace lockstep::training
