#include "train/data_parallel.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "core/statistics.h"
#include "ranks/checksum.h"
#include "train/all_reduce_check.h"
#include "train/disagreement.h"

namespace lockstep::training {
namespace {

/// The words that one rank tells another in a roll call.
enum Field : uint8_t { kScattered, kGathered, kWeights, kGotSpoilt, kOverflowed, kDiverged };

/// As NCCL's tests define it: what a ring all-reduce would send over each link, over the time.
double bus_bandwidth(int64_t bytes, int ranks, double seconds) {
  return 2.0 * static_cast<double>(bytes) * (ranks - 1) / ranks / seconds;
}

double working_seconds(const ExchangeRecord& times) {
  return times.compute_seconds + times.waiting_seconds + times.exchange_seconds;
}

bool losses_are_finite(const std::vector<at::Tensor>& nodes) {
  return std::ranges::all_of(
      nodes, [](const at::Tensor& node) { return std::isfinite(node[-1].item<float>()); });
}

}  // namespace

DataParallel::DataParallel(engine::Shards& shards, const TrainingSettings& settings,
                           std::function<HostEngine()> open_host)
    : shards_(shards),
      group_(*settings.group),
      share_(engine::share_of(group_.rank(), group_.size(), shards.count())),
      check_every_(settings.check_every),
      steps_(settings.steps),
      open_host_(std::move(open_host)),
      sent_(group_.size()),
      received_(sent_),
      gathered_(sent_) {
  if (shards.runner() != nullptr) exchange_.emplace(shards, group_);
  record_.shards = share_.count();
  record_.gradient_bytes = static_cast<int64_t>(shards.gradient().nbytes());
}

void DataParallel::start() {
  record_.all_reduce_bytes_per_second = bus_bandwidth(record_.gradient_bytes, group_.size(),
                                                      check_all_reduce(group_, shards_.gradient()));
  lap_ = {};
}

void DataParallel::charge(double& total) {
  group_.device().synchronize();
  total += std::exchange(lap_, {}).seconds();
}

double DataParallel::step(int step) {
  const double before = working_seconds(record_);
  const std::vector<at::Tensor> nodes = shards_.compute(step, share_);
  charge(record_.compute_seconds);
  call_roll(step, nodes);
  exchange_seconds_.push_back(0);
  exchange_ ? exchange_in_order(step, nodes) : exchange_by_all_reduce(nodes);
  record_.exchange_seconds += exchange_seconds_.back();
  shards_.update();
  charge(record_.compute_seconds);
  if (exchange_) weights_ = ranks::checksum(shards_.weights());
  charge(record_.checking_seconds);
  return working_seconds(record_) - before;
}

void DataParallel::exchange_by_all_reduce(const std::vector<at::Tensor>& nodes) {
  for (size_t i = 0; i + 1 < nodes.size(); ++i) shards_.gradient().add_(nodes[i]);
  group_.all_reduce(shards_.gradient());
  shards_.average();
  charge(exchange_seconds_.back());
}

void DataParallel::exchange_in_order(int step, const std::vector<at::Tensor>& nodes) {
  double& seconds = exchange_seconds_.back();
  exchange_->scatter(nodes);
  charge(seconds);

  sent_ = exchange_->checksums_sent(nodes);
  received_ = exchange_->checksums_received();
  // A number that is not finite soon fills every rank, so this is the last chance to ask who made
  // it.
  std::optional<OwnWork> own;
  if (check_every_ > 0 && (step % check_every_ == 0 || step + 1 == steps_ || overflowed_)) {
    own = {step, fingerprint_of(nodes)};
  }
  charge(record_.checking_seconds);

  exchange_->average_and_gather();
  charge(seconds);

  gathered_ = ranks::checksums(shards_.gradient(), group_.size());
  if (own) {
    cross_check(group_, shards_, *exchange_, *own, open_host_);
    ++record_.cross_checks;
  }
  charge(record_.checking_seconds);
}

void DataParallel::call_roll(int step, const std::vector<at::Tensor>& nodes) {
  const Words zeros(group_.size());
  const int64_t overflowed = exchange_ && !std::ranges::all_of(nodes, ranks::all_finite) ? 1 : 0;
  const int64_t diverged = losses_are_finite(nodes) ? 0 : 1;
  std::vector<Words> to_each;
  for (const int64_t sent : sent_) {
    to_each.push_back(
        {sent, gathered_[group_.rank()], weights_, spoilt_.empty() ? 0 : 1, overflowed, diverged});
  }
  charge(record_.checking_seconds);
  const std::vector<Words> heard = group_.tell(to_each);
  charge(record_.waiting_seconds);

  const auto said = [&](Field field) {
    Words by_each;
    for (const Words& words : heard) by_each.push_back(words[field]);
    return by_each;
  };
  note_spoilt(step - 1, said(kScattered), received_);
  note_spoilt(step - 1, said(kGathered), gathered_);
  if (said(kGotSpoilt) != zeros || said(kWeights) != Words(heard.size(), weights_))
    inquire(step - 1);
  overflowed_ = said(kOverflowed) != zeros;
  diverged_ = said(kDiverged) != zeros;
}

void DataParallel::note_spoilt(int step, const Words& sent, const Words& received) {
  const auto sender = std::ranges::mismatch(sent, received).in1;
  if (spoilt_.empty() && sender != sent.end()) spoilt_ = {step, sender - sent.begin()};
}

void DataParallel::inquire(int last_step) {
  const Words none{steps_, -1};
  const std::vector<Words> spoilt = group_.gather(spoilt_.empty() ? none : spoilt_);
  if (const auto first = std::ranges::min_element(spoilt); *first != none) {
    blame_transit(group_, first->at(0), first->at(1), first - spoilt.begin());
  }
  if (!exchange_) return;
  std::vector<checks::Vote<int64_t>> votes;
  for (const Words& weights : group_.gather({ranks::fingerprint(shards_.weights())})) {
    votes.push_back({std::ssize(votes), weights[0]});
  }
  if (const std::vector<int64_t> wrong = outvoted(votes); !wrong.empty()) {
    blame(group_, {"update", last_step, wrong},
          fmt::format(" computed a wrong update at step {}: the ranks had the same gradient, and "
                      "then different weights",
                      last_step));
  }
}

ExchangeRecord DataParallel::finish() {
  const auto done = static_cast<int>(exchange_seconds_.size());
  const ExchangeRecord timed = record_;
  call_roll(done, {});
  inquire(done - 1);
  record_ = timed;
  record_.bus_bytes_per_second = bus_bandwidth(record_.gradient_bytes, group_.size(),
                                               estimate_median(exchange_seconds_).median);
  return record_;
}

}  // namespace lockstep::training
