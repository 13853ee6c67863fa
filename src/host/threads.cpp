#include "host/threads.h"

#include <fmt/format.h>

#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "lockstep/error.h"

namespace lockstep::host {

void check_threads_can_start(int threads, int pools) {
  std::vector<std::thread> started;
  std::error_code failure;
  std::mutex gate;
  {
    const std::lock_guard closed(gate);
    try {
      // The calling thread is one of each pool's.
      while (std::ssize(started) < int64_t{pools} * (threads - 1)) {
        started.emplace_back([&gate] { const std::lock_guard passed(gate); });
      }
    } catch (const std::system_error& error) {
      failure = error.code();
    }
  }
  for (std::thread& thread : started) thread.join();
  if (!failure) return;
  throw Error(fmt::format(
      "cannot start {} threads: this job's limit on memory, which their stacks need, or on "
      "processes leaves room for at most {} ({}). Give a lower --threads, or raise the limit",
      threads, started.size() / pools + 1, failure.message()));
}

}  // namespace lockstep::host
