#pragma once

// A program is data: launches of tiles, each tile a run of stages. See
// docs/contributing/kernels.md.

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "kernels/gpu_kernels.h"
#include "kernels/math/gru_cell.h"
#include "kernels/math/lstm_cell.h"
#include "kernels/stages/attention.h"
#include "kernels/stages/axis_attention.h"
#include "kernels/stages/block_attention.h"
#include "kernels/stages/copy.h"
#include "kernels/stages/elementwise.h"
#include "kernels/stages/filter.h"
#include "kernels/stages/headed_scan.h"
#include "kernels/stages/linear.h"
#include "kernels/stages/norm.h"
#include "kernels/stages/optimizer.h"
#include "kernels/stages/recurrence.h"
#include "kernels/stages/reduce.h"
#include "kernels/stages/rms_norm.h"
#include "kernels/stages/rotary.h"
#include "kernels/stages/s4_kernel.h"
#include "kernels/stages/s4d_kernel.h"
#include "kernels/stages/snap.h"
#include "kernels/stages/swiglu.h"
#include "kernels/stages/task.h"
#include "kernels/stages/tokens.h"
#include "kernels/stages/wide_scan.h"

namespace lockstep::kernels {

template <class... Stages>
struct StageList {
  template <class Stage>
  static constexpr bool kHas = (std::is_same_v<Stage, Stages> || ...);

  template <class Stage>
  static constexpr int index_of() {
    static_assert(kHas<Stage>, "add the stage to NarrowStages");
    int index = 0;
    static_cast<void>(((std::is_same_v<Stage, Stages> || (++index, false)) || ...));
    return index;
  }

  template <class... More>
  StageList<Stages..., More...> operator+(StageList<More...>) const;
};

template <class... Lists>
using Joined = decltype((Lists{} + ...));

// Each list is what one `Kernel` can run. A new stage goes in `NarrowStages`, and both devices then
// run it. Listed in `RowStages` or `LineStages` as well, it is quicker in wide models.

using StreamingStages = StageList<Reorder, SnapWeights, SnapRuns, SumChunks, BlockSum, AdamW,
                                  EndBatch, MakeBatch, ColumnSum>;
using RowStages =
    StageList<GatherRows, Unfold, Fold, Add, Activate, ChainRule, Normalize, NormalizeBackward,
              CausalFilter, AxisMean, AxisMeanBackward, AxisKernel, AxisMix, AxisMixBackward,
              AxisScoreBackward, AxisKernelBackward, AttendMean, SquaredError>;
using LineStages = StageList<HeadScalars, DecayedSum, OwnTermBackward, Rotate, RotateBackward,
                             CellsAt<Recurrence<LstmCell>>, CellsAt<RecurrenceBackward<LstmCell>>,
                             CellsAt<Recurrence<GruCell>>, CellsAt<RecurrenceBackward<GruCell>>>;
using ScanStages = StageList<WideScan, WideScanBackward>;
using AttentionStages = StageList<Attend, AttendBackward>;
using ProductStages = StageList<MatrixProduct>;
using OuterSumStages = StageList<OuterSum>;
using NarrowStages =
    Joined<StreamingStages, RowStages, LineStages, AttentionStages, ProductStages, OuterSumStages,
           StageList<FilterKernelSum, SelectiveScan, SelectiveScanBackward, Recurrence<LstmCell>,
                     RecurrenceBackward<LstmCell>, Recurrence<GruCell>, RecurrenceBackward<GruCell>,
                     S4dKernel, S4dKernelBackward, S4Kernel, S4KernelBackward>>;
// These are of bf16, and in no other kernel.
using SweepStages =
    StageList<Measure, FindGrids, Snap, AddChunks, RmsNorm, RmsNormBackward, Swiglu, SwigluBackward,
              Embed, EmbedBackward, CrossEntropy, CrossEntropyBackward>;
using BlockStages =
    StageList<SnapBlocks, AttendBlocks, AttendBlocksBackward<false>, AttendBlocksBackward<true>>;
using VendorStages = StageList<SnappedProduct>;

/// What a CPU runs.
using AllStages = Joined<NarrowStages, ScanStages, SweepStages, BlockStages, VendorStages>;

/// Where a stage goes in the wide plan, unless its operator names a kernel.
template <class Stage>
constexpr Kernel kWideKernel = RowStages::kHas<Stage>    ? Kernel::kRows
                               : LineStages::kHas<Stage> ? Kernel::kLines
                               : ScanStages::kHas<Stage> ? Kernel::kScan
                                                         : Kernel::kNarrow;

template <class Stage>
constexpr bool is_compiled_in(Kernel kernel) {
  switch (kernel) {
    using enum Kernel;
    case kNarrow:
      return NarrowStages::kHas<Stage>;
    case kStreaming:
      return StreamingStages::kHas<Stage>;
    case kRows:
      return RowStages::kHas<Stage>;
    case kLines:
      return LineStages::kHas<Stage>;
    case kScan:
      return ScanStages::kHas<Stage>;
    case kAttention:
    case kAnyAttention:
      return AttentionStages::kHas<Stage>;
    case kLargeProduct:
    case kMediumProduct:
    case kSmallProduct:
    case kLargeRuns:
    case kMediumRuns:
    case kSmallRuns:
      return ProductStages::kHas<Stage>;
    case kOuterSum:
    case kLargeOuterRuns:
    case kSmallOuterRuns:
      return OuterSumStages::kHas<Stage>;
    case kSweep:
    case kRaggedSweep:
      return SweepStages::kHas<Stage>;
    case kBlocksOf16:
    case kBlocksOf32:
    case kBlocksOf64:
    case kBlocksOf128:
      return BlockStages::kHas<Stage>;
    case kVendor:
      return VendorStages::kHas<Stage>;
    case kCount:
      break;
  }
  return false;
}

/// Any stage, as bytes that can be copied to a device.
struct alignas(16) StageSlot {
  static constexpr size_t kCapacity = 336;

  alignas(16) std::byte bytes[kCapacity];
  int kind;
  bool (*runs_in)(Kernel);  // for the host

  template <class Stage>
  static StageSlot of(const Stage& stage) {
    static_assert(sizeof(Stage) <= kCapacity && std::is_trivially_copyable_v<Stage>);
    StageSlot slot{{}, AllStages::index_of<Stage>(), is_compiled_in<Stage>};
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
  // Both on the device. If the kernel `runs_alone`, its stage is on the host, and `cut` has the
  // tiles.
  const StageSlot* stages = nullptr;
  const Tile* tiles = nullptr;
  Cut cut = {};
  int tile_count = 0;
  int most_stages = 0;   // of any tile
  int local_floats = 0;  // that a team needs to itself
  Kernel kernel = Kernel::kNarrow;
};

}  // namespace lockstep::kernels
