#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>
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
  /// From this width on, a model takes the wide plan: a launch for each kind of work.
  int wide_from = INT_MAX;
  /// Past this, a weight's gradient is not kept chunk by chunk: each team takes a rectangle of it
  /// through all the chunks.
  int64_t most_partial_sums = int64_t{1} << 24;
  bool has_bf16 = true;            // false for a GPU, or a build for one, from before Ampere
  bool vendor_multiplies = false;  // a `SnappedProduct` is one call to a library
};

/// A device that runs programs. Work is done in the order of the calls.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual Tiling tiling() const = 0;
  /// Zeroed, and aligned to 64 bytes.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual void clear(void* memory, size_t bytes) = 0;
  /// `from` may be reused on return.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// Waits for earlier work.
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void launch(const Launch& work) = 0;
  /// Launches nothing but multiply-adds for some milliseconds, and returns how many FLOPs.
  virtual double spin_multiply_adds() = 0;

  /// Later launches deal their tiles out from this one on, which moves each tile to another core
  /// or multiprocessor. A graph keeps the shift that it was captured with.
  virtual void rotate_tiles(int64_t shift) { tile_shift_ = static_cast<int>(shift % kMostShifts); }
  int tile_shift() const { return tile_shift_; }

 private:
  static constexpr int kMostShifts = 1 << 20;  // far more than any device has multiprocessors
  int tile_shift_ = 0;
};

}  // namespace lockstep::kernels
