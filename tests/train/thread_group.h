#pragma once

#include <ATen/core/Tensor.h>

#include <barrier>
#include <functional>
#include <numeric>

#include "ranks/group.h"

namespace lockstep::cases {

/// Ranks that are threads of this process, so that a test can reach into each.
class ThreadGroup final : public RankGroup {
 public:
  struct Table {
    explicit Table(int size) : turn(size), sent(size), counts(size) {}
    std::barrier<> turn;
    std::vector<at::Tensor> sent;
    std::vector<Words> counts;
  };
  /// Sees, and may spoil, what has come from a rank by a collective.
  using Tap = std::function<void(const std::string& collective, int sender, const at::Tensor&)>;

  ThreadGroup(int rank, Table& table, const Device& device, Tap tap)
      : RankGroup(rank, static_cast<int>(table.sent.size()), device, "host" + std::to_string(rank)),
        table_(table),
        tap_(std::move(tap)) {}

  void all_to_all(const at::Tensor& out, const Words& from_each, const at::Tensor& in,
                  const Words& to_each) override {
    table_.counts[rank()] = to_each;
    trade("all-to-all", in, [&](int sender) {
      return piece(out, from_each, sender)
          .copy_(piece(table_.sent[sender], table_.counts[sender], rank()));
    });
  }
  void all_gather(const at::Tensor& slices) override {
    trade("all-gather", slices.chunk(size())[rank()].clone(),
          [&](int sender) { return slices.chunk(size())[sender].copy_(table_.sent[sender]); });
  }
  void all_reduce(const at::Tensor& values) override {
    trade("all-reduce", values.clone(), [&](int sender) {
      return sender == 0 ? values.copy_(table_.sent[0]) : values.add_(table_.sent[sender]);
    });
  }

 private:
  static at::Tensor piece(const at::Tensor& all, const Words& counts, int index) {
    return all.narrow(0, std::reduce(counts.begin(), counts.begin() + index), counts[index]);
  }

  void trade(const char* collective, const at::Tensor& own,
             const std::function<at::Tensor(int)>& take_from) {
    table_.sent[rank()] = own;
    table_.turn.arrive_and_wait();
    for (int sender = 0; sender < size(); ++sender) {
      const at::Tensor received = take_from(sender);
      if (tap_ && received.is_floating_point()) tap_(collective, sender, received);
    }
    table_.turn.arrive_and_wait();
  }

  Table& table_;
  Tap tap_;
};

}  // namespace lockstep::cases
