#pragma once

#include <cstdint>
#include <optional>

namespace lockstep::host {

/// Linux grants memory that it does not have, and kills the process that then uses it. While this
/// lives, an allocation that takes the process more than `room` bytes past its present size fails
/// instead. A limit that the user has set with `ulimit -d` stays in its place.
class MemoryCap {
 public:
  /// `threads` is the size of the thread pools that may start meanwhile.
  MemoryCap(std::optional<int64_t> room, int64_t threads);
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap();

  bool in_force() const { return in_force_; }

 private:
  bool in_force_ = false;
};

}  // namespace lockstep::host
