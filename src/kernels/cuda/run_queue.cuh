#pragma once

// Brings snapped operands to shared memory, several runs ahead of the block that multiplies them.
// They already lie as the matrix units read them, so a run is one copy of consecutive bytes.

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/block_products.cuh"
#include "kernels/panels.h"

namespace lockstep::kernels::cuda {

/// Some columns of a snapped matrix, whose rows are runs.
struct SnappedColumns {
  Rows runs;
  int count;

  LOCKSTEP_INLINE int bytes() const {
    return ((count + kSnappedGroup - 1) & -kSnappedGroup) * kRunBytes;
  }
};

/// Each of its `kSlots` holds a run of up to `kFirst` columns of one matrix, and `kSecond` of
/// another.
template <int kThreads, int kSlots, int kFirst, int kSecond = 0>
class RunQueue {
 public:
  static constexpr int kSlotBytes = (kFirst + kSecond) * kRunBytes;
  static constexpr int kSharedBytes =
      128 + kSlots * (kSlotBytes + 8);  // aligned, and with barriers

  LOCKSTEP_INLINE RunQueue(float* room, int runs, SnappedColumns first, SnappedColumns second = {})
      : slots_((shared_address(room) + 127) & ~127U), runs_(runs), first_(first), second_(second) {
    prepare();
    unrolled<kSlots - 1>([&](int slot) { start(slot); });
  }

  /// The address of the next run. All threads must be done with the one before.
  LOCKSTEP_INLINE uint32_t next() {
    const int slot = slot_;
    await(slot);
    slot_ = slot == kSlots - 1 ? 0 : slot + 1;
    phase_ ^= slot_ == 0 ? 1 : 0;
    return slots_ + slot * kSlotBytes;
  }

 private:
  LOCKSTEP_INLINE void start(int slot) {
    if (started_ < runs_) {
      expect(slot, first_.bytes() + (kSecond > 0 ? second_.bytes() : 0));
      copy(slot, 0, first_);
      if (kSecond > 0) copy(slot, kFirst, second_);
    }
    ++started_;
    end_run();
  }
  LOCKSTEP_INLINE void refill(int slot) {
    __syncthreads();
    start((slot == 0 ? kSlots : slot) - 1);
  }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // One thread asks Hopper's copy engine, which counts the bytes that arrive on the slot's barrier.
  LOCKSTEP_INLINE uint32_t barrier(int slot) const {
    return slots_ + kSlots * kSlotBytes + 8 * slot;
  }
  LOCKSTEP_INLINE void prepare() const {
    if (threadIdx.x != 0) return;
    unrolled<kSlots>([&](int slot) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(slot)) : "memory");
    });
    publish_copies();
  }
  LOCKSTEP_INLINE void expect(int slot, int bytes) const {
    if (threadIdx.x != 0) return;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier(slot)),
                 "r"(bytes)
                 : "memory");
  }
  LOCKSTEP_INLINE void copy(int slot, int column, SnappedColumns from) const {
    if (threadIdx.x != 0) return;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(slots_ + slot * kSlotBytes + column * kRunBytes),
        "l"(from.runs.at(started_)), "r"(from.bytes()), "r"(barrier(slot))
        : "memory");
  }
  LOCKSTEP_INLINE void end_run() const {}
  LOCKSTEP_INLINE void await(int slot) {
    refill(slot);
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again; }" ::"r"(barrier(slot)),
        "r"(phase_)
        : "memory");
  }
#else
  LOCKSTEP_INLINE void prepare() const {}
  LOCKSTEP_INLINE void expect(int /*slot*/, int /*bytes*/) const {}
  LOCKSTEP_INLINE void copy(int slot, int column, SnappedColumns from) const {
    const float* const run = from.runs.at(started_);
    LOCKSTEP_PIPELINE
    for (int byte = 16 * static_cast<int>(threadIdx.x); byte < from.bytes(); byte += 16 * kThreads)
      start_copy<float4>(slots_ + slot * kSlotBytes + column * kRunBytes + byte, run + byte / 4);
  }
  LOCKSTEP_INLINE void end_run() const {
    end_batch();
  }
  LOCKSTEP_INLINE void await(int slot) {
    wait_for_batches<kSlots - 2>();
    refill(slot);
  }
#endif

  uint32_t slots_;
  int runs_;
  SnappedColumns first_, second_;
  int started_ = 0;
  int slot_ = 0;
  int phase_ = 0;  // of the barriers
};

}  // namespace lockstep::kernels::cuda
