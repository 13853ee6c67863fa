#include <algorithm>
#include <climits>
#include <utility>

#include "kernels/plan/schedule.h"
#include "kernels/tile.h"

namespace lockstep::kernels {
namespace {

/// First and last use, both included.
struct Lifetime {
  int first = INT_MAX;
  int last = -1;

  void include(int time) {
    first = std::min(first, time);
    last = std::max(last, time);
  }
};

/// First-fit allocation of blocks whose lifetimes are known.
class Packer {
 public:
  /// The block's offset, or −1 if it would end past `limit`.
  int64_t place(int64_t floats, Lifetime life, int64_t limit) {
    const int64_t size = (floats + kLanes - 1) / kLanes * kLanes;
    int64_t offset = 0;
    for (const Block& block : blocks_) {
      if (block.life.last < life.first || life.last < block.life.first) continue;
      if (offset + size <= block.begin) break;
      offset = std::max(offset, block.end);
    }
    if (offset + size > limit) return -1;
    const auto later = std::find_if(blocks_.begin(), blocks_.end(),
                                    [&](const Block& block) { return block.begin > offset; });
    blocks_.insert(later, {offset, offset + size, life});
    size_ = std::max(size_, offset + size);
    return offset;
  }

  int64_t size() const { return size_; }

 private:
  struct Block {
    int64_t begin, end;
    Lifetime life;
  };
  std::vector<Block> blocks_;  // by offset
  int64_t size_ = 0;
};

struct Usage {
  Lifetime launches;
  Lifetime stages;
  Lifetime jobs;
};

int most_local_floats(Kernel kernel, const Tiling& tiling) {
  if (kernel == Kernel::kVendor) return INT_MAX;  // only a CPU's product has scratch of its own
  if (kernel == Kernel::kNarrow) return tiling.local_floats;
  return works_in_quads(kernel) ? std::min(tiling.local_floats, kWideLocalFloats) : 0;
}

}  // namespace

Schedule place_buffers(std::vector<PlannedLaunch> launches, const std::vector<StageNeeds>& stages,
                       const std::vector<BufferNeeds>& buffers, const Tiling& tiling) {
  std::vector<Usage> usage(buffers.size());
  std::vector<const Job*> jobs;
  for (int launch = 0; std::cmp_less(launch, launches.size()); ++launch) {
    for (const Job& job : launches[launch].jobs) {
      for (const int stage : job.stages) {
        for (const int buffer : stages[stage].buffers) {
          usage[buffer].launches.include(launch);
          usage[buffer].stages.include(stage);
          usage[buffer].jobs.include(static_cast<int>(jobs.size()));
        }
      }
      jobs.push_back(&job);
    }
  }

  const auto always = Lifetime{0, static_cast<int>(launches.size())};
  Packer arena;
  std::vector<Packer> locals(jobs.size());
  std::vector<BufferPlace> places(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const BufferNeeds& buffer = buffers[i];
    Lifetime life = usage[i].launches;
    const int job = usage[i].jobs.first;
    if (!buffer.whole && !buffer.kept && job == usage[i].jobs.last) {
      const int64_t rows = buffer.scratch ? 1 : jobs[job]->tile_rows;
      const int64_t offset =
          locals[job].place(rows * buffer.stride, usage[i].stages,
                            most_local_floats(launches[life.first].kernel, tiling));
      places[i] = {offset, offset >= 0};
      int& local_floats = launches[life.first].local_floats;
      local_floats = std::max(local_floats, static_cast<int>(locals[job].size()));
    }
    if (places[i].local || (life.last < 0 && !buffer.kept)) continue;
    if (buffer.kept) life = always;
    const int64_t rows =
        buffer.scratch ? ceil_div(jobs[job]->rows, jobs[job]->tile_rows) : buffer.rows;
    places[i] = {arena.place(rows * buffer.stride, life, INT64_MAX), false};
  }
  return {std::move(launches), std::move(places), arena.size()};
}

}  // namespace lockstep::kernels
