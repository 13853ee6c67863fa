#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace lockstep::kernels::cpu {

/// Runs short parallel loops, microseconds apart. Each thread starts on its own share of the items,
/// the same share every time, so data stays in its cache; then it helps the others. A thread that
/// the system has put aside therefore holds nobody up between items.
class ThreadPool {
 public:
  using Work = std::function<void(int item, int thread)>;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }
  void run(int items, const Work& work);

 private:
  struct alignas(64) Share {
    std::atomic<int> next{0};
    int end = 0;
  };

  void serve(int thread);
  void take_items(int thread);

  std::vector<Share> shares_;
  const Work* work_ = nullptr;
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<uint32_t> round_{0};  // odd while a loop is open
  alignas(64) std::atomic<int> inside_{0};      // helpers that may be reading the open loop
  std::vector<std::thread> helpers_;
};

}  // namespace lockstep::kernels::cpu
