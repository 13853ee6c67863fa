#pragma once

// Notices what spoils a timing: other work on our cores or our GPU, and a GPU that slows its
// clocks.

#include <condition_variable>
#include <istream>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "device/nvml.h"

namespace lockstep::measure {

/// Running totals, in seconds.
struct CpuUse {
  double wall = 0;
  double everyone = 0;  // on the cores that we may use
  double ours = 0;
};

/// The ticks that these cores have worked or lost to a hypervisor, from the text of /proc/stat.
double busy_ticks(std::istream& proc_stat, const std::vector<int>& cores);

/// Whether other processes, between two readings, left fewer cores than `threads` need.
bool was_busy(const CpuUse& before, const CpuUse& after, int cores, int threads);

class TimingWatch {
 public:
  /// `threads`: how many cores training keeps busy. Work at `full_load` means to reach the power
  /// limit.
  TimingWatch(const Nvml& nvml, int threads, bool full_load = false);
  TimingWatch(const TimingWatch&) = delete;
  TimingWatch& operator=(const TimingWatch&) = delete;
  ~TimingWatch();

  /// Charges what has been seen since the last call to this model. Each is named once.
  void model_finished(const std::string& name);
  std::vector<std::string> warnings() const;
  /// Adds the hardware slowdowns that lasted, and the other processes on the card.
  void describe_card(MachineRecord& machine) const;

 private:
  CpuUse read_cpu_use() const;
  void watch_card(const Nvml& nvml, bool full_load);

  int threads_;
  int usable_cores_;
  std::vector<int> cores_;
  CpuUse last_reading_;
  std::vector<std::string> since_last_reading_;
  std::vector<std::string> busy_models_;
  std::vector<std::string> throttled_models_;

  mutable std::mutex mutex_;  // guards the next five
  bool stopping_ = false;
  bool throttled_ = false;
  std::set<std::string> throttle_reasons_;
  std::set<std::string> slowdowns_;
  int64_t other_processes_ = 0;
  std::condition_variable wake_;
  std::thread clock_watcher_;  // a query can take milliseconds, so it stays out of the timed loop
};

}  // namespace lockstep::measure
