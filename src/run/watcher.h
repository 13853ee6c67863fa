#pragma once

#include <filesystem>

#include "records/manifest.h"

namespace lockstep::run {

/// Hears how a run goes, on the thread that started it.
class Watcher {
 public:
  virtual ~Watcher() = default;

  /// The first manifest is written. `run.items` holds what `resume` kept.
  virtual void on_start(const Manifest& /*run*/) {}
  /// Something the user should know: files were moved or written, or a timing is spoilt.
  virtual void on_notice(const std::string& /*text*/) {}
  /// Called inside the timed loop, so it must be quick. Passes count from 1. Returning false
  /// interrupts the run.
  virtual bool on_progress(const std::string& /*item*/, int64_t /*pass*/, int /*steps_done*/) {
    return true;
  }
  /// A pass is told once it is on disk, and a failure before, since the disk may be full.
  virtual void on_item(const Item& /*item*/) {}
  /// Every pass so far gave the same bits. Called every few seconds, or less often.
  virtual void on_burn_in(const BurnInRecord& /*so_far*/) {}
  /// This rank begins or ends a wait for the others. Called inside the timed loop.
  virtual void on_waiting(bool /*waiting*/) {}
};

struct Outcome {
  std::filesystem::path directory;
  Manifest record;
};

}  // namespace lockstep::run
