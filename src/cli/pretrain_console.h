#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/run.h"
#include "ranks/progress.h"

namespace lockstep::cli {

/// Results go to standard output and remarks to standard error, a whole line at a time. A terminal
/// also gets a progress bar, unless several ranks share it.
class Console : public RunObserver {
 public:
  explicit Console(const std::optional<Launch>& launch = std::nullopt);

  void print(const std::string& line);
  void note(const std::string& line);
  /// For a thread or process other than the run's, which cannot know whether the bar is shown.
  void print_last(const std::string& line) const;
  /// Passes on to `progress` what it hears of the run.
  void tell(ranks::Progress& progress) { progress_ = &progress; }

  void on_start(const RunRecord& run) override;
  void on_notice(const std::string& text) override { note(text); }
  bool on_progress(const std::string& model, int64_t pass, int steps_done) override;
  void on_model(const ModelRecord& model) override;
  void on_burn_in(const BurnInRecord& so_far) override;

 private:
  void draw_bar(const std::string& model, int64_t pass, int steps_done);
  void erase_bar();

  std::string prefix_;
  ranks::Progress* progress_ = nullptr;
  bool wants_bar_;
  bool bar_is_shown_ = false;
  std::chrono::steady_clock::time_point bar_drawn_;
  RunRecord run_;  // as it started
  size_t name_width_ = 0;
  std::set<std::string> reasons_given_;
};

}  // namespace lockstep::cli
