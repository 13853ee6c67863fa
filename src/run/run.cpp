// The library's way to a run.

#include "lockstep/run.h"

#include "checks/standing.h"
#include "results/stored_item.h"
#include "run/preparation.h"
#include "run/zoo_run.h"

namespace lockstep {
namespace {

class PublicWatcher final : public run::Watcher {
 public:
  explicit PublicWatcher(RunObserver& observer) : observer_(observer) {}

  void on_notice(const std::string& text) override { observer_.on_notice(text); }
  bool on_progress(const std::string& model, int64_t pass, int steps_done) override {
    return observer_.on_progress(model, pass, steps_done);
  }
  void on_item(const Item& item) override { observer_.on_model(results::public_form(item)); }

 private:
  RunObserver& observer_;
};

}  // namespace

RunOutcome run_zoo(const RunSettings& settings, RunObserver& observer) {
  PublicWatcher watcher(observer);
  const run::Outcome outcome = run::train_zoo(run::settle(settings), watcher);
  return {outcome.directory, results::public_form(outcome.record),
          checks::has_passed(outcome.record)};
}

RunOutcome run_zoo(const RunSettings& settings) {
  RunObserver silent;
  return run_zoo(settings, silent);
}

}  // namespace lockstep
