#include "ranks/progress.h"

#include <fmt/format.h>

#include "core/text.h"

namespace lockstep::ranks {

void Progress::reach(std::string_view task, int64_t pass, int64_t steps_done) {
  task = task.substr(0, task_.size() - 1);
  for (size_t i = 0; i <= task.size(); ++i) {
    task_[i].store(i < task.size() ? task[i] : '\0', std::memory_order_relaxed);
  }
  pass_ = pass;
  steps_done_ = steps_done;
  reached_at_ = seconds();
}

StopRecord Progress::stop(const std::string& cause, const std::string& event) const {
  StopRecord record{cause, "", "", pass_, steps_done_, seconds(), idle_seconds()};
  for (size_t i = 0; task_[i] != '\0'; ++i) record.model += task_[i];
  std::string place = started_ ? "before its first model" : "while starting";
  if (!record.model.empty()) {
    place = fmt::format("in {}{} after {}", record.model,
                        record.pass > 1 ? fmt::format(", pass {},", record.pass) : "",
                        count_of(record.steps_done, "step"));
  }
  record.message = fmt::format("{} {}, with no progress for the last {:.1f} of {:.1f} s", event,
                               place, record.idle_seconds, record.seconds);
  return record;
}

}  // namespace lockstep::ranks
