#pragma once

// Brings snapped operands to shared memory, some turns ahead of the block that multiplies them.
// They already lie as the matrix units read them, so each is one copy of consecutive bytes.

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/block_products.cuh"

namespace lockstep::kernels::cuda {

/// Whole multiples of 16 bytes.
struct TwoCopies {
  const void* first;
  int first_bytes;
  const void* second = nullptr;
  int second_bytes = 0;
};

/// Each of its `kSlots` has room for so many bytes of a turn's first copy, and then of its second.
/// `copies(i)` gives those of turn i.
template <int kThreads, int kSlots, int kFirstBytes, int kSecondBytes = 0>
class CopyQueue {
 public:
  static constexpr int kSlotBytes = kFirstBytes + kSecondBytes;
  static constexpr int kSharedBytes = 128 + kSlots * kSlotBytes;  // the barriers come first

  /// The room starts on 128 bytes.
  template <class Copies>
  LOCKSTEP_INLINE CopyQueue(uint32_t room, int turns, Copies copies) : room_(room), turns_(turns) {
    prepare();
    unrolled<kSlots - 1>([&](int turn) { start(turn, copies, /*by_warp=*/0); });
  }

  /// The address of this turn's slot. All threads must be done with the turn before.
  template <class Copies>
  LOCKSTEP_INLINE uint32_t await(unsigned turn, Copies copies) const {
    await_own_copies();
    __syncthreads();
    start(turn + kSlots - 1, copies, turn % (kThreads / 32));
    await_engine(turn);
    return slot(turn);
  }

 private:
  LOCKSTEP_INLINE uint32_t slot(unsigned turn) const {
    return room_ + 128 + turn % kSlots * kSlotBytes;
  }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // One thread asks Hopper's copy engine, which counts the bytes that arrive on the slot's barrier.
  LOCKSTEP_INLINE uint32_t barrier(unsigned turn) const {
    return room_ + turn % kSlots * 8;
  }
  LOCKSTEP_INLINE void prepare() const {
    if (threadIdx.x != 0) return;
    unrolled<kSlots>([&](int turn) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(turn)) : "memory");
    });
    publish_copies();
  }
  template <class Copies>
  LOCKSTEP_INLINE void start(int turn, Copies copies, unsigned by_warp) const {
    if (threadIdx.x != 32 * by_warp || turn >= turns_) return;
    const TwoCopies from = copies(turn);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier(turn)),
                 "r"(from.first_bytes + from.second_bytes)
                 : "memory");
    const auto copy = [&](uint32_t to, const void* source, int bytes) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
          "[%3];" ::"r"(to),
          "l"(source), "r"(bytes), "r"(barrier(turn))
          : "memory");
    };
    copy(slot(turn), from.first, from.first_bytes);
    if (kSecondBytes > 0) copy(slot(turn) + kFirstBytes, from.second, from.second_bytes);
  }
  LOCKSTEP_INLINE void await_own_copies() const {}
  LOCKSTEP_INLINE void await_engine(unsigned turn) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again; }" ::"r"(barrier(turn)),
        "r"(turn / kSlots % 2)
        : "memory");
  }
#else
  LOCKSTEP_INLINE void prepare() const {}
  template <class Copies>
  LOCKSTEP_INLINE void start(int turn, Copies copies, unsigned /*by_warp*/) const {
    if (turn < turns_) {
      const TwoCopies from = copies(turn);
      start_bytes<kThreads>(slot(turn), from.first, from.first_bytes);
      start_bytes<kThreads>(slot(turn) + kFirstBytes, from.second, from.second_bytes);
    }
    end_batch();
  }
  LOCKSTEP_INLINE void await_own_copies() const {
    wait_for_batches<kSlots - 2>();
  }
  LOCKSTEP_INLINE void await_engine(unsigned /*turn*/) const {}
#endif

  uint32_t room_;
  int turns_;
};

}  // namespace lockstep::kernels::cuda
