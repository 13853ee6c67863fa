#include "ranks/supervisor.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "host/signals.h"
#include "lockstep/error.h"
#include "ranks/rank_board.h"

#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace lockstep::ranks {
namespace {

// Loading LibTorch from a shared file system can take this long.
constexpr auto kPatience = std::chrono::seconds(60);
constexpr auto kTick = std::chrono::milliseconds(100);
constexpr int kTicksPerPost = 10;

pid_t start_worker(const std::function<int()>& work) {
  const pid_t supervisor = ::getpid();
  std::signal(SIGCHLD, SIG_DFL);  // ignored, as a launcher may leave it, it would lose the status
  const pid_t worker = ::fork();
  if (worker < 0) throw Error(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (worker > 0) return worker;
#ifdef __linux__
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  if (::getppid() != supervisor) host::die_of(SIGKILL);
  std::exit(work());
}

/// Returns the status from `waitpid`.
int wait_for_worker(pid_t worker, RankBoard& board) {
  bool told_to_stop = false;
  for (int64_t tick = 1;; ++tick) {
    int status = 0;
    const pid_t ended = ::waitpid(worker, &status, WNOHANG);
    if (ended == worker) return status;
    if (ended < 0 && errno != EINTR) {
      throw Error(fmt::format("lost the training process: {}", std::strerror(errno)));
    }
    if (host::stop_signal() != 0 && !told_to_stop)
      told_to_stop = ::kill(worker, host::stop_signal()) == 0;
    if (tick % kTicksPerPost == 0) board.post(/*ended=*/false);
    std::this_thread::sleep_for(kTick);
  }
}

}  // namespace

int supervise_rank(const RunSettings& settings, const Say& print, const Say& note,
                   const std::function<int()>& work) {
  RankBoard board(settings.out, settings.launch->rank, kPatience);
  const int status = wait_for_worker(start_worker(work), board);
  board.post(/*ended=*/true);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return 0;
  if (WIFSIGNALED(status) && host::stop_signal() == 0) {
    print(fmt::format("FAIL: training was ended by signal {} ({})", WTERMSIG(status),
                      ::strsignal(WTERMSIG(status))));
  }
  for (int64_t tick = 0; host::stop_signal() == 0; ++tick) {
    if (tick % kTicksPerPost == 0) {
      if (!board.others_may_be_running()) break;
      if (tick == 0) note("waiting for the other ranks, or the launcher would kill them");
      board.post(/*ended=*/true);  // for a rank that has started since
    }
    std::this_thread::sleep_for(kTick);
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  if (host::stop_signal() != 0) host::die_of(host::stop_signal());
  return 1;
}

}  // namespace lockstep::ranks
