#include "kernels/cpu/thread_pool.h"

#include <algorithm>

namespace lockstep::kernels::cpu {
namespace {

// Pauses cover the gap between launches; yields cover the one between steps, about a millisecond.
constexpr int kPauses = 1000;
constexpr int kYields = 2000;

void relax(int attempt) {
  if (attempt >= kPauses) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(std::max(threads, 1)) {
  for (int thread = 1; thread < threads; ++thread) {
    helpers_.emplace_back([this, thread] { serve(thread); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  round_ += 2;
  round_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int items, const Work& work) {
  if (items == 1 || helpers_.empty()) {
    for (int item = 0; item < items; ++item) work(item, 0);
    return;
  }
  const auto boundary = [&](int64_t thread) {
    return static_cast<int>(items * thread / threads());
  };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(boundary(thread), std::memory_order_relaxed);
    shares_[thread].end = boundary(thread + 1);
  }
  work_ = &work;
  ++round_;
  round_.notify_all();
  take_items(0);
  ++round_;
  for (int attempt = 0; inside_ != 0; attempt = std::min(attempt + 1, kPauses)) relax(attempt);
}

void ThreadPool::serve(int thread) {
  uint32_t served = 0;
  int attempt = 0;
  while (true) {
    const uint32_t round = round_;
    if (stopping_) return;
    if (round % 2 == 1 && round != served) {
      ++inside_;
      if (round_ == round) take_items(thread);
      --inside_;
      served = round;
      attempt = 0;
    } else if (attempt < kPauses + kYields) {
      relax(attempt++);
    } else {
      round_.wait(round);
      attempt = 0;
    }
  }
}

void ThreadPool::take_items(int thread) {
  for (int offset = 0; offset < threads(); ++offset) {
    Share& share = shares_[(thread + offset) % threads()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int item = share.next.fetch_add(1, std::memory_order_relaxed);
      if (item < share.end) (*work_)(item, thread);
    }
  }
}

}  // namespace lockstep::kernels::cpu
