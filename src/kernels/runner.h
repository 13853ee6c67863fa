#pragma once

#include <cstddef>
#include <memory>

namespace lockstep::kernels {

struct Launch;

/// How a device likes its work cut. None of this can change a result.
struct Tiling {
  /// A CPU takes whole chunks and sums them while they are in cache. A GPU takes small tiles, and
  /// leaves all sums to one launch at the end.
  bool whole_chunks = true;
  int teams = 1;                   // that run at once
  int local_floats = 0;            // the most that one may have
  int most_stages = 0;             // in one tile
  bool weights_in_panels = false;  // see panels.h; otherwise in plain rows
};

/// A device that runs programs. Work is done in the order of the calls.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual Tiling tiling() const = 0;
  /// Zeroed, and aligned to 64 bytes.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// `from` may be reused on return.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// Waits for earlier work.
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void launch(const Launch& work) = 0;
  /// Launches nothing but multiply-adds for some milliseconds, and returns how many FLOPs.
  virtual double spin_multiply_adds() = 0;
};

}  // namespace lockstep::kernels
