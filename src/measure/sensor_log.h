#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "device/nvml.h"

namespace lockstep::measure {

/// Halves a list of readings. Of two neighbours it keeps the hotter, with the throttling of both.
void thin_out(std::vector<SensorReading>& readings);

/// Reads a GPU's sensors ten times a second while it lives. A long log is thinned out as it grows.
class SensorLog {
 public:
  /// `clock` gives each reading its time.
  SensorLog(const Nvml& nvml, std::function<double()> clock);
  SensorLog(const SensorLog&) = delete;
  SensorLog& operator=(const SensorLog&) = delete;
  ~SensorLog();

  /// Names what runs from now on.
  void enter(const std::string& probe);
  std::vector<SensorReading> readings() const;

 private:
  void watch(const Nvml& nvml, const std::function<double()>& clock);

  mutable std::mutex mutex_;  // guards the next three
  bool stopping_ = false;
  std::string probe_;
  std::vector<SensorReading> readings_;
  std::condition_variable wake_;
  std::thread watcher_;
};

}  // namespace lockstep::measure
