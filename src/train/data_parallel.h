#pragma once

// One rank's steps of a model that all ranks train together. See docs/data-parallel.md.

#include <functional>
#include <optional>
#include <vector>

#include "core/stopwatch.h"
#include "records/item.h"
#include "train/cross_check.h"

namespace lockstep::training {

/// But for the constructor, every rank calls each method alike, and they throw `Disagreement`.
class DataParallel {
 public:
  DataParallel(engine::Shards& shards, const TrainingSettings& settings,
               std::function<HostEngine()> open_host);

  /// Checks and times the backend's own all-reduce.
  void start();
  /// Returns the seconds that it took, without its checks.
  double step(int step);
  /// Whether a rank's loss in the last step was not finite. All ranks know it alike.
  bool diverged() const { return diverged_; }
  /// Checks what is left of the last step. `tokens_per_second` is left to the caller.
  ExchangeRecord finish();

 private:
  using Words = RankGroup::Words;

  void exchange_in_order(int step, const std::vector<at::Tensor>& nodes);
  void exchange_by_all_reduce(const std::vector<at::Tensor>& nodes);
  /// The one point in a step where a rank waits for the others. They compare the checksums of the
  /// step before.
  void call_roll(int step, const std::vector<at::Tensor>& nodes);
  void note_spoilt(int step, const Words& sent, const Words& received);
  void inquire(int last_step);
  /// Adds the time since the last call to `total`.
  void charge(double& total);

  engine::Shards& shards_;
  RankGroup& group_;
  engine::ShardRange share_;
  int check_every_;
  int steps_;
  std::function<HostEngine()> open_host_;
  std::optional<engine::Exchange> exchange_;  // on the fused path

  // Checksums of the last exchange, by the other rank's number. Of `gathered_`, this rank's own is
  // what it sent to all.
  Words sent_, received_, gathered_;
  int64_t weights_ = 0;  // their checksum, after the last update
  Words spoilt_;         // the step and the sender of the first spoilt message, if any
  bool diverged_ = false;
  bool overflowed_ = false;  // a rank's gradient or loss is not finite

  ExchangeRecord record_;
  Stopwatch lap_;
  std::vector<double> exchange_seconds_;  // of each step
};

}  // namespace lockstep::training
