#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "lockstep/run.h"
#include "ranks/progress.h"
#include "run/watcher.h"

namespace lockstep::cli {

/// Results go to standard output and remarks to standard error, a whole line at a time. A terminal
/// also gets a status line, unless several ranks share it.
class Output : public run::Watcher {
 public:
  explicit Output(std::string program, const std::optional<Launch>& launch = std::nullopt);

  const std::string& program() const { return program_; }

  void print(const std::string& line);
  void note(const std::string& line);
  /// For a thread or process other than the run's, which cannot know whether the status is shown.
  void print_last(const std::string& line) const;
  /// Passes on to `progress` what it hears of the run.
  void tell(ranks::Progress& progress) { progress_ = &progress; }

  void on_start(const Manifest& run) override;
  void on_notice(const std::string& text) override { note(text); }
  bool on_progress(const std::string& model, int64_t pass, int steps_done) override;
  void on_waiting(bool waiting) override;

 protected:
  bool shows_status() const { return shows_status_; }
  bool status_is_due() const;
  void show_status(const std::string& line);

 private:
  void erase_status();

  std::string program_;
  std::string prefix_;
  ranks::Progress* progress_ = nullptr;
  bool shows_status_;
  std::optional<std::chrono::steady_clock::time_point> status_shown_;  // when, if it still is
};

}  // namespace lockstep::cli
