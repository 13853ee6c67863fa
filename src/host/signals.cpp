#include "host/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace lockstep::host {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_signal_milliseconds = 0;

void on_stop_signal(int signal) {
  timespec time = {};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = int64_t{time.tv_sec} * 1000 + time.tv_nsec / 1'000'000;
  // One Ctrl-C can arrive twice: from the terminal, and passed on by a launcher.
  if (first_signal == 0) {
    first_signal_milliseconds = now;
    first_signal = signal;
  } else if (now - first_signal_milliseconds >= 1000) {
    die_of(signal);
  }
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action = {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);  // nohup
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

int stop_signal() {
  return first_signal;
}

void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  ::_exit(128 + signal);  // a container's first process is spared its own signals
}

}  // namespace lockstep::host
