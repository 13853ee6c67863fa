#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/stopwatch.h"
#include "records/manifest.h"

namespace lockstep::ranks {

/// Where a program's work has got to. The work writes it, and another thread or a parent process
/// reads it, so it has no locks and no pointers.
class Progress {
 public:
  /// The manifest in the result directory is now this run's.
  void start() { started_ = true; }
  /// Quick enough for a timed loop.
  void reach(std::string_view task, int64_t pass, int64_t steps_done);
  /// The work begins or ends a wait for the other ranks.
  void wait(bool waiting) {
    if (!waiting) waited_until_ = seconds();
    waiting_since_ = waiting ? seconds() : -1;
  }

  bool started() const { return started_; }
  double seconds() const { return clock_.seconds(); }
  double idle_seconds() const { return seconds() - reached_at_; }
  /// Since it last made progress or waited.
  double busy_seconds() const {
    return waiting_seconds() ? 0 : std::min(idle_seconds(), seconds() - waited_until_);
  }
  /// Nothing unless it is waiting.
  std::optional<double> waiting_seconds() const {
    const double since = waiting_since_;
    return since < 0 ? std::nullopt : std::optional(seconds() - since);
  }

  /// The record of a stop at this moment. `event` begins its message.
  StopRecord stop(const std::string& cause, const std::string& event) const;

 private:
  Stopwatch clock_;
  std::atomic<bool> started_ = false;
  std::array<std::atomic<char>, 129> task_{};  // a model's name has at most 128 bytes
  std::atomic<int64_t> pass_ = 0;
  std::atomic<int64_t> steps_done_ = 0;
  std::atomic<double> reached_at_ = 0;
  std::atomic<double> waiting_since_ = -1;
  std::atomic<double> waited_until_ = 0;
};

}  // namespace lockstep::ranks
