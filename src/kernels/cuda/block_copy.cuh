#pragma once

// Copies from device memory to shared memory that go on while the threads compute.

#include "kernels/cuda/quad.cuh"

namespace lockstep::kernels::cuda {

/// An address in shared memory, in bytes. Opaque, or the compiler works it out anew at each use.
LOCKSTEP_INLINE unsigned shared_address(const float* shared) {
  auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm("" : "+r"(address));
  return address;
}

template <class Unit>
LOCKSTEP_INLINE void start_copy(unsigned to, const float* from) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Unit) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from));
  }
#else
  *static_cast<Unit*>(__cvta_shared_to_generic(to)) = *reinterpret_cast<const Unit*>(from);
#endif
}

/// A whole multiple of 16 bytes, by all the block's threads.
template <int kThreads>
LOCKSTEP_INLINE void start_bytes(unsigned to, const void* from, int bytes) {
  LOCKSTEP_PIPELINE
  for (int byte = 16 * static_cast<int>(threadIdx.x); byte < bytes; byte += 16 * kThreads)
    start_copy<float4>(to + byte, static_cast<const float*>(from) + byte / 4);
}

/// Closes a batch of this thread's copies.
LOCKSTEP_INLINE void end_batch() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `kOpen` of this thread's batches are unfinished.
template <int kOpen>
LOCKSTEP_INLINE void wait_for_batches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kOpen) : "memory");
#endif
}

/// `kThreads` threads copy kRows × kColumns blocks of a matrix to rows that are `kPitch` apart.
template <int kThreads, int kRows, int kColumns, int kPitch = kColumns>
class BlockCopy {
 public:
  LOCKSTEP_INLINE BlockCopy(float* to, Rows from)
      : own_to_(shared_address(to + row() * kPitch + column())),
        own_from_{from.at(row()) + column(), from.stride},
        in_quads_(in_quads(from)) {}

  /// Copies the next `rows` rows to `offset` floats past `to`. The rest of a block is undefined.
  LOCKSTEP_INLINE void start(int offset, int rows, int columns) {
    if (is_whole(rows, columns)) return start_whole(offset);
    const unsigned to = own_to_ + kBytes * offset;
    const int count = columns - column();
    LOCKSTEP_NO_UNROLL
    for (int i = 0; i < rows - row(); i += kDown) {
      if (in_quads_ && count >= 4) {
        start_copy<float4>(to + kBytes * i * kPitch, own_from_.at(i));
        continue;
      }
      LOCKSTEP_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (j < count) start_copy<float>(to + kBytes * (i * kPitch + j), own_from_.at(i) + j);
      }
    }
    own_from_ = own_from_.from_row(rows);
  }

  LOCKSTEP_INLINE bool is_whole(int rows, int columns) const {
    return in_quads_ && rows == kRows && columns == kColumns;
  }
  LOCKSTEP_INLINE void start_whole(int offset) {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kRows; i += kDown) {
      if (kDown <= kRows || row() < kRows) {
        start_copy<float4>(own_to_ + kBytes * (offset + i * kPitch), own_from_.at(i));
      }
    }
    own_from_ = own_from_.from_row(kRows);
  }

 private:
  static constexpr int kBytes = sizeof(float);
  static constexpr int kAcross = kColumns / 4;
  static constexpr int kDown = kThreads / kAcross;
  static_assert(kDown * kAcross == kThreads && (kRows % kDown == 0 || kDown > kRows));

  static LOCKSTEP_INLINE int row() { return static_cast<int>(threadIdx.x % kThreads / kAcross); }
  static LOCKSTEP_INLINE int column() { return static_cast<int>(threadIdx.x % kAcross * 4); }

  unsigned own_to_;
  Rows own_from_;
  bool in_quads_;
};

}  // namespace lockstep::kernels::cuda
