#pragma once

// `pass_by` for a warp: the rows come through shared memory, where all its threads read the same
// four floats at once, while the next rows are on their way.

#include <algorithm>

#include "kernels/cuda/block_copy.cuh"

namespace lockstep::kernels::cuda {

/// Rows whose stride the compiler knows, so that it can merge their loads.
template <int kStride>
struct SharedRows {
  const float* data;

  LOCKSTEP_INLINE const float* operator[](int row) const {
    return static_cast<const float*>(__builtin_assume_aligned(data + row * kStride, 16));
  }
};

inline constexpr int kPassingFloats = 512;  // of one matrix, in one batch
inline constexpr int kMostPassingRows = 32;
inline constexpr int kPassingBatch = 2 * kPassingFloats + kMostPassingRows * Passing::kNotes;

template <int kWarps>
LOCKSTEP_INLINE float* two_batches_of_this_warp() {
  __shared__ __align__(16) float batches[kWarps][2 * kPassingBatch];
  return batches[threadIdx.x / 32];
}

template <int kWarps, int kWidest, class F>
LOCKSTEP_INLINE void pass_through_shared(Passing from, int count, int width, F f) {
  constexpr int kRows = std::min(kPassingFloats / kWidest, kMostPassingRows);
  float* const batches = two_batches_of_this_warp<kWarps>();
  BlockCopy<32, kRows, kWidest> first(batches, from.first);
  BlockCopy<32, kRows, kWidest> second(batches + kPassingFloats, from.second);
  BlockCopy<32, kRows, Passing::kNotes> notes(batches + 2 * kPassingFloats, from.notes);
  const auto start_copies = [&](int batch, int row) {
    const int rows = smaller(kRows, count - row);
    first.start(batch, rows, width);
    if (from.second.data != nullptr) second.start(batch, rows, width);
    if (from.notes.data != nullptr) notes.start(batch, rows, Passing::kNotes);
    end_batch();
  };
  __syncwarp();  // the last call's rows have been read
  start_copies(0, 0);
  LOCKSTEP_NO_UNROLL
  for (int row = 0, batch = 0; row < count; row += kRows, batch = kPassingBatch - batch) {
    wait_for_batches<0>();
    __syncwarp();
    if (row + kRows < count) start_copies(kPassingBatch - batch, row + kRows);
    const float* at = batches + batch;
    f(SharedRows<kWidest>{at}, SharedRows<kWidest>{at + kPassingFloats},
      SharedRows<Passing::kNotes>{at + 2 * kPassingFloats}, smaller(kRows, count - row));
  }
}

}  // namespace lockstep::kernels::cuda
