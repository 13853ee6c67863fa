#include <exception>

#include "cli/pretrain_console.h"
#include "cli/pretrain_flags.h"
#include "cli/pretrain_signals.h"
#include "cli/pretrain_supervisor.h"
#include "cli/pretrain_text.h"
#include "lockstep/run.h"

namespace lockstep {
namespace {

constexpr int kExitPassed = 0;
constexpr int kExitModelFailed = 1;
constexpr int kExitUsageOrIo = 2;

int train_zoo(const RunSettings& settings, Console& console) {
  try {
    const RunOutcome outcome = run_zoo(settings, console);
    console.print(verdict_line(outcome));
    if (!outcome.record.complete.value_or(false) && stop_signal() != 0) die_of(stop_signal());
    return outcome.passed() ? kExitPassed : kExitModelFailed;
  } catch (const std::exception& error) {
    console.note(error.what());
    return kExitUsageOrIo;
  }
}

int pretrain_main(int argc, char** argv) {
  std::optional<PretrainRequest> request = parse_pretrain_flags(argc, argv);
  if (!request) return kExitPassed;
  RunSettings& settings = request->settings;
  if (request->list) {
    for (const std::string& line : zoo_lines(settings.models)) Console().print(line);
    return kExitPassed;
  }
  settings.launch = detect_launch();
  Console console(settings.launch);
  catch_stop_signals();
  if (settings.launch && settings.launch->rank.world_size > 1) {
    return supervise_rank(settings, console, [&] { return train_zoo(settings, console); });
  }
  return train_zoo(settings, console);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    return lockstep::pretrain_main(argc, argv);
  } catch (const std::exception& error) {
    lockstep::Console().note(error.what());
    return lockstep::kExitUsageOrIo;
  }
}
