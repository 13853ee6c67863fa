#include "engine/exchange.h"

#include "engine/sums.h"
#include "ranks/checksum.h"

namespace lockstep::engine {

Exchange::Exchange(const Shards& shards, RankGroup& group)
    : group_(group),
      shards_(shards.count()),
      gradient_(shards.gradient()),
      own_slice_(gradient_.chunk(group.size())[group.rank()]),
      nodes_(group.size()) {
  int64_t rows = 0;
  for (int rank = 0; rank < group.size(); ++rank) {
    for (const ShardRange node : nodes_in(share_of(rank, group.size(), shards_), shards_)) {
      nodes_[rank].push_back({node});
      ++rows;
    }
  }
  inbox_ = gradient_.new_zeros({rows, own_slice_.numel()});
  for (int64_t row = 0; row < rows;) {
    const int64_t first = row;
    Words from_each(group.size());
    for (int rank = 0; rank < group.size(); ++rank) {
      if (rounds_.size() >= nodes_[rank].size()) continue;
      nodes_[rank][rounds_.size()].row = row++;
      from_each[rank] = own_slice_.numel();
    }
    rounds_.push_back({inbox_.slice(0, first, row).flatten(), from_each});
  }
  average_ = plan_mean(own_slice_, inbox_, *shards.runner());
}

Device::Work Exchange::plan_mean(const at::Tensor& out, const at::Tensor& inbox,
                                 kernels::Runner& runner) const {
  ShardTree tree(shards_);
  std::vector<at::Tensor> waiting;
  std::vector<at::Tensor> places{out};  // for the sum that waits at each depth
  std::vector<Sum> sums;
  for (const std::vector<Node>& of_rank : nodes_) {
    for (const Node& node : of_rank) {
      waiting.push_back(inbox[node.row]);
      for (int joined = tree.push(node.shards); joined > 0; --joined) {
        const size_t depth = waiting.size() - 2;
        while (places.size() <= depth) places.push_back(out.new_empty(out.sizes()));
        sums.push_back({places[depth], waiting[depth], waiting.back()});
        waiting.pop_back();
        waiting.back() = places[depth];
      }
    }
  }
  sums.push_back({out, waiting.at(0), {}, mean_factor(shards_)});
  return plan_sums(std::move(sums), &runner);
}

Exchange::Words Exchange::checksums_sent(const std::vector<at::Tensor>& nodes) const {
  Words to_each(group_.size());
  for (const at::Tensor& node : nodes) {
    const Words slices = ranks::checksums(node, group_.size());
    for (size_t rank = 0; rank < slices.size(); ++rank) {
      to_each[rank] = ranks::mix(Words{to_each[rank], slices[rank]});
    }
  }
  return to_each;
}

void Exchange::scatter(const std::vector<at::Tensor>& nodes) {
  for (size_t i = 0; i < rounds_.size(); ++i) {
    const at::Tensor sent = i < nodes.size() ? nodes[i] : gradient_.narrow(0, 0, 0);
    group_.all_to_all(rounds_[i].rows, rounds_[i].from_each, sent,
                      Words(group_.size(), sent.numel() / group_.size()));
  }
}

Exchange::Words Exchange::checksums_received() const {
  const Words rows = ranks::checksums(inbox_, inbox_.size(0));
  Words from_each(group_.size());
  for (size_t rank = 0; rank < nodes_.size(); ++rank) {
    for (const Node& node : nodes_[rank]) {
      from_each[rank] = ranks::mix(Words{from_each[rank], rows[node.row]});
    }
  }
  return from_each;
}

void Exchange::average_and_gather() {
  average_();
  group_.all_gather(gradient_);
}

}  // namespace lockstep::engine
