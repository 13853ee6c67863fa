#pragma once

// A program is data: launches of tiles, each tile a run of stages. See docs/architecture.md.

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "kernels/math/gru_cell.h"
#include "kernels/math/lstm_cell.h"
#include "kernels/stages/attention.h"
#include "kernels/stages/axis_attention.h"
#include "kernels/stages/copy.h"
#include "kernels/stages/elementwise.h"
#include "kernels/stages/filter.h"
#include "kernels/stages/headed_scan.h"
#include "kernels/stages/linear.h"
#include "kernels/stages/norm.h"
#include "kernels/stages/optimizer.h"
#include "kernels/stages/recurrence.h"
#include "kernels/stages/reduce.h"
#include "kernels/stages/rotary.h"
#include "kernels/stages/s4_kernel.h"
#include "kernels/stages/s4d_kernel.h"
#include "kernels/stages/selective_scan.h"
#include "kernels/stages/task.h"

namespace lockstep::kernels {

template <class... Stages>
struct StageList {
  template <class Stage>
  static constexpr bool kHas = (std::is_same_v<Stage, Stages> || ...);

  template <class Stage>
  static constexpr int index_of() {
    static_assert(kHas<Stage>, "add the stage to AllStages");
    int index = 0;
    static_cast<void>(((std::is_same_v<Stage, Stages> || (++index, false)) || ...));
    return index;
  }
};

/// A new stage is listed here, and both devices then run it.
using AllStages =
    StageList<Reorder, SumChunks, BlockSum, AdamW, EndBatch, MakeBatch, GatherRows, Unfold, Fold,
              Add, Activate, ChainRule, MatrixProduct, OuterSum, ColumnSum, Normalize,
              NormalizeBackward, CausalFilter, FilterKernelSum, Recurrence<LstmCell>,
              RecurrenceBackward<LstmCell>, Recurrence<GruCell>, RecurrenceBackward<GruCell>,
              SelectiveScan, SelectiveScanBackward, DecayFromRate, DecayedSum, OwnTerm,
              OwnTermBackward, Rotate, RotateBackward, Attend, AttendQueryBackward,
              AttendKeyBackward, AxisMean, AxisMeanBackward, AxisKernel, AxisMix, AxisMixBackward,
              AxisKernelBackward, S4dKernel, S4dKernelBackward, S4Kernel, S4KernelBackward,
              SquaredError>;

/// Stages that are bound by memory and need few registers. A GPU runs more of them at once.
using StreamingStages =
    StageList<Reorder, SumChunks, BlockSum, AdamW, EndBatch, MakeBatch, ColumnSum>;

/// Any stage, as bytes that can be copied to a device.
struct alignas(16) StageSlot {
  static constexpr size_t kCapacity = 336;

  alignas(16) std::byte bytes[kCapacity];
  int kind;
  bool streaming;

  template <class Stage>
  static StageSlot of(const Stage& stage) {
    static_assert(sizeof(Stage) <= kCapacity && std::is_trivially_copyable_v<Stage>);
    StageSlot slot{{}, AllStages::index_of<Stage>(), StreamingStages::kHas<Stage>};
    std::memcpy(slot.bytes, &stage, sizeof(Stage));
    return slot;
  }

  template <class Stage>
  LOCKSTEP_INLINE const Stage& as() const {
    return *reinterpret_cast<const Stage*>(bytes);
  }
};

/// Tiles that may run at once. The next launch starts when all have ended.
struct Launch {
  const StageSlot* stages = nullptr;  // on the device
  const Tile* tiles = nullptr;        // on the device
  int tile_count = 0;
  int most_stages = 0;   // of any tile
  int local_floats = 0;  // that a team needs to itself
  bool streaming = true;
};

}  // namespace lockstep::kernels
