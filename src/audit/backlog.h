#pragma once

// Most calls are small. Waiting for the device after each, and then judging it on one core, would
// take far longer than the call. So they are copied as they go by, and judged many at a time.

#include <future>
#include <optional>

#include "audit/judge.h"

namespace lockstep::audit {

class Backlog {
 public:
  /// Hears of each call in turn, with its tensors on their devices if it was wrong.
  using Listener = std::function<void(const Call&, const Judgement&, const std::string& place)>;

  /// `whole` is as for `judge`.
  Backlog(bool whole, Listener listener) : whole_(whole), listener_(std::move(listener)) {}

  /// Whether this call is better judged later, from a copy.
  static bool takes(const Call& call, const std::vector<Output>& outputs);
  void add(const Call& call, std::vector<Output> outputs, std::string place, int most_nudges);
  /// Returns when the listener has heard of every call.
  void clear();

 private:
  struct Entry {
    Call call;
    std::vector<c10::Device> devices;  // where each of its tensors was
    std::vector<Output> outputs;
    std::string place;
    int most_nudges;
    Judgement judgement = {};
  };

  at::Tensor copy(const at::Tensor& tensor);
  /// Has the entries judged on LibTorch's threads. A GPU goes on meanwhile.
  void hand_over();
  void collect();

  bool whole_;
  Listener listener_;
  std::vector<Entry> entries_;
  std::future<std::vector<Entry>> handed_over_;
  int64_t bytes_ = 0;
  at::Tensor pinned_;                   // a GPU copies into this without being waited for
  std::optional<c10::Device> copying_;  // the one that may not have finished
};

}  // namespace lockstep::audit
