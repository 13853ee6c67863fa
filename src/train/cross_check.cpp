#include "train/cross_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "ranks/checksum.h"
#include "train/disagreement.h"

namespace lockstep::training {
namespace {

using Words = RankGroup::Words;

/// The words of an opinion on a rank's work: fingerprints of the gradient of its shards, of the
/// slices that it was sent, and of their mean.
enum Subject : uint8_t { kGradient, kInbox, kMean };

/// LibTorch's own copy would wake its threads, which then take the cores from the next step.
void copy_floats(const at::Tensor& to, const at::Tensor& from) {
  if (to.is_cpu()) {
    std::memcpy(to.data_ptr(), from.data_ptr(), from.nbytes());
  } else {
    to.copy_(from);
  }
}

class Hearing {
 public:
  Hearing(RankGroup& group, const engine::Exchange& exchange, const OwnWork& own)
      : group_(group), exchange_(exchange), own_(own), opinions_(group.size()) {}

  /// Each rank gives its opinion on the rank that is `distance` after it.
  void hear(int distance, const Words& opinion) {
    const std::vector<Words> all = group_.gather(opinion);
    for (int rank = 0; rank < group_.size(); ++rank) {
      opinions_[(rank + distance) % group_.size()].push_back({rank, all[rank]});
    }
  }

  /// Each rank repeats the work of that rank, on the processor of `shards`.
  void repeat(int distance, engine::Shards& shards) {
    const int owner = (group_.rank() + distance) % group_.size();
    const at::Tensor& own_inbox = exchange_.inbox();
    Words from_each(group_.size());
    Words to_each(group_.size());
    from_each[owner] = own_inbox.numel();
    to_each[(group_.rank() + group_.size() - distance) % group_.size()] = own_inbox.numel();
    at::Tensor inbox = own_inbox.new_empty(own_inbox.sizes());
    group_.all_to_all(inbox.flatten(), from_each, own_inbox.flatten(), to_each);
    inbox = inbox.to(shards.gradient().device());

    Words opinion(3);
    opinion[kGradient] = fingerprint_of(
        shards.compute(own_.step, engine::share_of(owner, group_.size(), shards.count())));
    opinion[kInbox] = ranks::checksum(inbox);
    const at::Tensor mean = inbox.new_empty({inbox.size(1)});
    const Device::Work average = exchange_.plan_mean(mean, inbox, *shards.runner());
    average();
    opinion[kMean] = ranks::fingerprint(mean);
    hear(distance, opinion);
  }

  bool has_dispute() const {
    return std::ranges::any_of(opinions_,
                               [](const auto& on) { return on[0].words != on[1].words; });
  }

  [[noreturn]] void judge(const char* judges) const {
    for (const std::vector<Opinion>& on : opinions_) {
      if (on[0].words[kInbox] != on[1].words[kInbox]) {
        blame_transit(group_, own_.step, on[0].rank, on[1].rank);
      }
    }
    const bool in_gradient = !suspects(kGradient).empty();
    const RankFault fault{in_gradient ? "gradient" : "sum", own_.step,
                          suspects(in_gradient ? kGradient : kMean)};
    blame(group_, fault,
          fmt::format(" computed a wrong {} at step {}: a neighbour got other bits, and {} {}",
                      in_gradient ? "gradient" : "sum of gradients", own_.step, judges,
                      fault.ranks.size() == 1 ? "settled it" : "could not narrow it to one rank"));
  }

 private:
  struct Opinion {
    int64_t rank;
    Words words;
  };

  std::vector<int64_t> suspects(Subject subject) const {
    std::set<int64_t> all;
    for (const std::vector<Opinion>& on : opinions_) {
      if (on[0].words[subject] == on[1].words[subject]) continue;
      std::vector<checks::Vote<int64_t>> votes;
      for (const Opinion& opinion : on) votes.push_back({opinion.rank, opinion.words[subject]});
      for (const int64_t rank : outvoted(votes)) all.insert(rank);
    }
    return {all.begin(), all.end()};
  }

  RankGroup& group_;
  const engine::Exchange& exchange_;
  const OwnWork& own_;
  std::vector<std::vector<Opinion>> opinions_;  // on each rank: its own, its neighbour's, others
};

}  // namespace

int64_t fingerprint_of(const std::vector<at::Tensor>& nodes) {
  Words each;
  for (const at::Tensor& node : nodes) each.push_back(ranks::fingerprint(node));
  return ranks::mix(each);
}

void cross_check(RankGroup& group, engine::Shards& shards, const engine::Exchange& exchange,
                 const OwnWork& own, const std::function<HostEngine()>& open_host) {
  const at::Tensor mean = shards.gradient().new_empty(shards.gradient().sizes());
  copy_floats(mean, shards.gradient());
  Hearing hearing(group, exchange, own);
  hearing.hear(0, {own.nodes, ranks::checksum(exchange.inbox()),
                   ranks::fingerprint(mean.chunk(group.size())[group.rank()])});
  hearing.repeat(1, shards);
  if (!hearing.has_dispute()) {
    copy_floats(shards.gradient(), mean);
    return;
  }
  if (group.size() > 2) {
    hearing.repeat(2, shards);
    hearing.judge("a third rank");
  }
  // Both hosts judge both ranks, since a CPU's own host may well be wrong in the same way.
  const HostEngine host = open_host();
  host.shards->start_at(own.step);
  for (const int distance : {0, 1}) hearing.repeat(distance, *host.shards);
  hearing.judge("the hosts");
}

}  // namespace lockstep::training
