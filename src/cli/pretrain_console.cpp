#include "cli/pretrain_console.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/pretrain_text.h"
#include "core/text.h"

namespace lockstep::cli {
namespace {

constexpr int64_t kBarCells = 24;

}  // namespace

void Console::on_start(const Manifest& run) {
  Output::on_start(run);
  run_ = run;
  for (const std::string& name : run_.requested) name_width_ = std::max(name_width_, name.size());
  print(opening_line(run));
  if (!run.items.empty()) note("resuming: kept " + count_of(run.items.size(), "finished model"));
  for (const Item& kept : run.items) on_item(kept);
}

bool Console::on_progress(const std::string& model, int64_t pass, int steps_done) {
  Output::on_progress(model, pass, steps_done);
  if (status_is_due()) draw_bar(model, pass, steps_done);
  return true;
}

void Console::on_item(const Item& model) {
  print(model_line(model, name_width_));
  if (!model.trained().path_reason.empty() &&
      reasons_given_.insert(model.trained().path_reason).second) {
    note("taking the reference path: " + model.trained().path_reason);
  }
  if (model.trained().hash_only) {
    note("kept only the hash of the weights of " + model.name + "; --save-weights writes them");
  }
  if (!model.cpu_fallbacks.empty()) {
    note(model.name + " ran these operators on the CPU: " + join(model.cpu_fallbacks));
  }
}

void Console::on_burn_in(const BurnInRecord& so_far) {
  if (!shows_status()) print(burn_in_line(so_far));
}

void Console::draw_bar(const std::string& model, int64_t pass, int steps_done) {
  const auto number =
      std::find(run_.requested.begin(), run_.requested.end(), model) - run_.requested.begin();
  const int64_t filled = std::clamp<int64_t>(kBarCells * steps_done / run_.steps, 0, kBarCells);
  const std::string line = fmt::format(
      "{}{}/{} [{:<{}}] {}/{} {}", pass > 1 ? fmt::format("pass {}, ", pass) : "", number + 1,
      run_.requested.size(), std::string(filled, '#'), kBarCells, steps_done, run_.steps, model);
  show_status(line);
}

}  // namespace lockstep::cli
