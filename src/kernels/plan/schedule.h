#pragma once

// From a list of stages and the buffers that they touch, to launches, tiles and addresses.

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/gpu_kernels.h"
#include "kernels/runner.h"

namespace lockstep::kernels {

/// Rows that come as lines of one length, line after line.
struct RowSpace {
  int lines = 0;
  int length = 0;

  int rows() const { return lines * length; }
  /// Sums over these rows go chunk by chunk. This rule is part of the numerics.
  int chunk_rows() const;
  int chunks() const { return (rows() + chunk_rows() - 1) / chunk_rows(); }
  bool operator==(const RowSpace&) const = default;
};

/// The sections of a step, in order. Only `kLayers` and `kNorm` run their stages in sequence;
/// elsewhere each stage is independent of its section's others.
enum class Section {
  kPrepare,
  kLayers,
  kRowSums,
  kRunSums,
  kChunkSums,
  kParameters,
  kNorm,
  kUpdate
};

enum class Part { kForward, kBackward, kUpdate };

/// What a stage needs from its tiles.
struct Placement {
  Section section = Section::kLayers;
  RowSpace space;
  int granule = 1;       // tiles are multiples of this; outside `kLayers`, exactly this
  bool barrier = false;  // it reads rows of other tiles
  int parts = 1;         // teams that share each tile
  Kernel kernel = Kernel::kNarrow;
};

struct StageNeeds {
  Placement placement;
  Part part = Part::kForward;
  std::string label;
  std::vector<int> buffers;
};

struct BufferNeeds {
  int64_t rows = 0;
  int stride = 0;
  bool whole = false;    // addressed beyond a tile's own rows
  bool kept = false;     // its memory serves nothing else
  bool scratch = false;  // one row for each tile
};

/// Stages that run back to back on each tile.
struct Job {
  std::vector<int> stages;
  int rows = 0;
  int tile_rows = 0;
  int parts = 1;
};

struct PlannedLaunch {
  Part part = Part::kForward;
  std::string label;
  std::vector<Job> jobs;
  Kernel kernel = Kernel::kNarrow;
  int local_floats = 0;
};

struct BufferPlace {
  int64_t offset = 0;  // in floats
  bool local = false;  // to a team's own memory, not the arena
};

struct Schedule {
  std::vector<PlannedLaunch> launches;
  std::vector<BufferPlace> places;
  int64_t arena_floats = 0;
};

std::vector<PlannedLaunch> plan_launches(const std::vector<StageNeeds>& stages,
                                         const Tiling& tiling);

/// Buffers that one job alone touches become local. Those that are not alive together overlap.
Schedule place_buffers(std::vector<PlannedLaunch> launches, const std::vector<StageNeeds>& stages,
                       const std::vector<BufferNeeds>& buffers, const Tiling& tiling);

}  // namespace lockstep::kernels
