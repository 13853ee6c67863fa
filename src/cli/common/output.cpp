#include "cli/common/output.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "report/escape.h"

namespace lockstep::cli {
namespace {

constexpr auto kStatusPeriod = std::chrono::milliseconds(100);
constexpr const char* kEraseLine = "\r\x1b[K";

/// Failure is ignored: the results are in their directory, and a closed pipe must not cost them.
void write_now(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

bool is_capable_terminal() {
  const char* terminal = std::getenv("TERM");
  return ::isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string(terminal) != "dumb");
}

/// A line that wraps could not be erased.
std::string cut_to_terminal(std::string line) {
  winsize size = {};
  const bool known = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  size_t length = std::min<size_t>(line.size(), (known ? size.ws_col : 80) - 1);
  while (length > 0 && (line[length] & 0xC0) == 0x80) --length;  // not inside a UTF-8 character
  line.resize(length);
  return line;
}

}  // namespace

Output::Output(std::string program, const std::optional<Launch>& launch)
    : program_(std::move(program)),
      prefix_(launch ? fmt::format("rank {}: ", launch->rank.rank) : ""),
      shows_status_(!launch && is_capable_terminal()) {}

void Output::print(const std::string& line) {
  erase_status();
  write_now(stdout, prefix_ + report::printable(line) + "\n");
}

void Output::note(const std::string& line) {
  erase_status();
  write_now(stderr, prefix_ + program_ + ": " + report::printable(line) + "\n");
}

void Output::print_last(const std::string& line) const {
  ::flockfile(stdout);  // for good, so that the run's thread adds nothing
  write_now(stdout, (shows_status_ ? kEraseLine : "") + prefix_ + report::printable(line) + "\n");
}

void Output::on_start(const Manifest& /*run*/) {
  if (progress_ != nullptr) progress_->start();
}

void Output::on_waiting(bool waiting) {
  if (progress_ != nullptr) progress_->wait(waiting);
}

bool Output::on_progress(const std::string& model, int64_t pass, int steps_done) {
  if (progress_ != nullptr) progress_->reach(model, pass, steps_done);
  return true;
}

bool Output::status_is_due() const {
  return shows_status_ &&
         (!status_shown_ || std::chrono::steady_clock::now() - *status_shown_ >= kStatusPeriod);
}

void Output::show_status(const std::string& line) {
  write_now(stdout, kEraseLine + cut_to_terminal(report::printable(line)));
  status_shown_ = std::chrono::steady_clock::now();
}

void Output::erase_status() {
  if (status_shown_) write_now(stdout, kEraseLine);
  status_shown_.reset();
}

}  // namespace lockstep::cli
