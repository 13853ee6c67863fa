#pragma once

#include <string>
#include <vector>

#include "probes/probe.h"

namespace lockstep::probes {

/// One probe's turns, added up.
class Tally {
 public:
  explicit Tally(const Probe& probe);

  const Probe& probe() const { return probe_; }
  /// In seconds; 0 before the first.
  double shortest_turn() const { return shortest_turn_; }

  /// A failure of any kind goes into the record. Throws only `Unsupported`, in the first turn.
  void run(Round& round);
  void give_up(const std::string& why) { record_.error = why; }

  /// A step, there, is one unit of the probe's work, such as a TFLOP.
  ModelRecord record() const;

 private:
  void add(const Round& round);

  const Probe& probe_;
  ModelRecord record_;
  double shortest_turn_ = 0;
  Timing total_;
  std::vector<double> samples_;  // seconds for a unit of work
};

}  // namespace lockstep::probes
