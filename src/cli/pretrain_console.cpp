#include "cli/pretrain_console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cli/pretrain_text.h"
#include "core/text.h"
#include "report/escape.h"

namespace lockstep::cli {
namespace {

constexpr auto kBarPeriod = std::chrono::milliseconds(100);
constexpr int64_t kBarCells = 24;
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

Console::Console(const std::optional<Launch>& launch)
    : prefix_(launch ? fmt::format("rank {}: ", launch->rank.rank) : ""),
      wants_bar_(!launch && is_capable_terminal()) {}

void Console::print(const std::string& line) {
  erase_bar();
  write_now(stdout, prefix_ + report::printable(line) + "\n");
}

void Console::note(const std::string& line) {
  erase_bar();
  write_now(stderr, prefix_ + "pretrain: " + report::printable(line) + "\n");
}

void Console::print_last(const std::string& line) const {
  ::flockfile(stdout);  // for good, so that the run's thread adds nothing
  write_now(stdout, (wants_bar_ ? kEraseLine : "") + prefix_ + report::printable(line) + "\n");
}

void Console::on_start(const RunRecord& run) {
  if (progress_ != nullptr) progress_->start();
  run_ = run;
  for (const std::string& name : run_.requested) name_width_ = std::max(name_width_, name.size());
  print(opening_line(run));
  if (!run.models.empty()) note("resuming: kept " + count_of(run.models.size(), "finished model"));
  for (const ModelRecord& kept : run.models) on_model(kept);
}

bool Console::on_progress(const std::string& model, int64_t pass, int steps_done) {
  if (progress_ != nullptr) progress_->reach(model, pass, steps_done);
  if (wants_bar_) {
    const auto now = std::chrono::steady_clock::now();
    if (!bar_is_shown_ || now - bar_drawn_ >= kBarPeriod) {
      bar_drawn_ = now;
      draw_bar(model, pass, steps_done);
    }
  }
  return true;
}

void Console::on_model(const ModelRecord& model) {
  print(model_line(run_, model, name_width_));
  if (!model.path_reason.empty() && reasons_given_.insert(model.path_reason).second) {
    note("taking the reference path: " + model.path_reason);
  }
  if (!model.cpu_fallbacks.empty()) {
    note(model.name + " ran these operators on the CPU: " + join(model.cpu_fallbacks));
  }
}

void Console::on_burn_in(const BurnInRecord& so_far) {
  if (!wants_bar_) print(burn_in_line(so_far));
}

void Console::draw_bar(const std::string& model, int64_t pass, int steps_done) {
  const auto number =
      std::find(run_.requested.begin(), run_.requested.end(), model) - run_.requested.begin();
  const int64_t filled = std::clamp<int64_t>(kBarCells * steps_done / run_.steps, 0, kBarCells);
  const std::string line =
      fmt::format("{}{}/{} [{:<{}}] {}/{} {}", pass > 1 ? fmt::format("pass {}, ", pass) : "",
                  number + 1, run_.requested.size(), std::string(filled, '#'), kBarCells,
                  steps_done, run_.steps, report::printable(model));
  write_now(stdout, kEraseLine + cut_to_terminal(line));
  bar_is_shown_ = true;
}

void Console::erase_bar() {
  if (bar_is_shown_) write_now(stdout, kEraseLine);
  bar_is_shown_ = false;
}

}  // namespace lockstep::cli
