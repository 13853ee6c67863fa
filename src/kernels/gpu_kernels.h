#pragma once

// The kernels that a GPU's launch can take, and the shapes of their tiles. A CPU runs the tiles of
// any of them. None of this can change a result.

namespace lockstep::kernels {

enum class Kernel {
  kNarrow,        // whole layers of a narrow model, and whatever has no kernel of its own
  kStreaming,     // stages that are bound by memory and need few registers
  kRows,          // the light stages of a wide model
  kLines,         // its stages that need more registers
  kScan,          // its Mamba scan
  kAttention,     // with heads of 8, 16 or 32
  kAnyAttention,  // with others, whose features do not stay in registers
  kLargeProduct,
  kMediumProduct,
  kSmallProduct,
  kOuterSum,        // its weights' gradients
  kLargeOuterRuns,  // any model's, in snapped runs; this and the rest are of bf16
  kSmallOuterRuns,
  kLargeRuns,  // a wide model's products in such runs
  kMediumRuns,
  kSmallRuns,
  kSweep,
  kRaggedSweep,  // for rows that are not whole quads
  kBlocksOf16,   // attention on the matrix units, with heads of 16
  kBlocksOf32,
  kBlocksOf64,
  kBlocksOf128,
  kVendor,  // a snapped product, which is cuBLAS's work
  kCount,   // of those above
};
inline constexpr int kKernelCount = static_cast<int>(Kernel::kCount);

/// How many teams of a kernel of stages share a multiprocessor, and so its registers.
constexpr int teams_at_once(Kernel kernel) {
  return kernel == Kernel::kNarrow ? 2 : kernel == Kernel::kLines ? 3 : 4;
}

/// How a team of a wide product cuts its work.
struct ProductShape {
  int rows, columns;          // of the output, for the team
  int own_rows, own_columns;  // of those, for one thread
  int steps;                  // of k, in shared memory at once

  constexpr int threads() const { return rows / own_rows * (columns / own_columns); }
};

constexpr ProductShape product_shape(Kernel kernel) {
  if (kernel == Kernel::kSmallProduct) return {32, 32, 2, 4, 64};
  if (kernel == Kernel::kMediumProduct) return {32, 64, 4, 4, 32};
  if (kernel == Kernel::kLargeOuterRuns) return {128, 128, 2, 32, 64};
  if (kernel == Kernel::kLargeRuns) return {64, 256, 2, 64, 64};
  if (kernel == Kernel::kMediumRuns) return {64, 128, 2, 32, 64};
  if (kernel == Kernel::kSmallRuns || kernel == Kernel::kSmallOuterRuns) return {64, 64, 2, 16, 64};
  return {64, 128, 8, 8, 16};
}

constexpr bool is_outer_sum(Kernel kernel) {
  return kernel >= Kernel::kOuterSum && kernel <= Kernel::kSmallOuterRuns;
}

/// Each warp of attention takes 32 positions of one head at a time.
inline constexpr int kAttentionWarps = 4;

/// Whether consecutive stages may share a launch of this kernel, and keep buffers in it.
constexpr bool chains_stages(Kernel kernel) {
  return kernel == Kernel::kNarrow || kernel == Kernel::kStreaming || kernel == Kernel::kRows ||
         kernel == Kernel::kLines;
}

/// Whether each of its stages is a launch of its own, whose tiles are one granule each. On a GPU
/// the stage is then the argument of code that is compiled for it alone.
constexpr bool runs_alone(Kernel kernel) {
  return kernel >= Kernel::kLargeRuns;
}

/// Whether each thread takes four floats at once, so that rows must be whole, aligned quads.
constexpr bool works_in_quads(Kernel kernel) {
  return kernel == Kernel::kRows || kernel == Kernel::kLines || kernel == Kernel::kSweep;
}

/// What takes the other rows of such a kernel.
constexpr Kernel ragged_form(Kernel kernel) {
  return kernel == Kernel::kSweep ? Kernel::kRaggedSweep : Kernel::kNarrow;
}

/// The most floats that a team of such a kernel has to itself, so that all its teams fit.
inline constexpr int kWideLocalFloats = 8192;

}  // namespace lockstep::kernels
