#pragma once

#include <optional>
#include <set>
#include <string>

#include "cli/common/output.h"

namespace lockstep::cli {

/// What pretrain says as it goes: a line a model, and a progress bar.
class Console : public Output {
 public:
  explicit Console(const std::optional<Launch>& launch = std::nullopt)
      : Output("pretrain", launch) {}

  void on_start(const Manifest& run) override;
  bool on_progress(const std::string& model, int64_t pass, int steps_done) override;
  void on_item(const Item& model) override;
  void on_burn_in(const BurnInRecord& so_far) override;

 private:
  void draw_bar(const std::string& model, int64_t pass, int steps_done);

  Manifest run_;  // as it started
  size_t name_width_ = 0;
  std::set<std::string> reasons_given_;
};

}  // namespace lockstep::cli
