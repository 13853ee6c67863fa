#include <exception>

#include "cli/pretrain_console.h"
#include "cli/pretrain_flags.h"
#include "cli/pretrain_text.h"
#include "host/signals.h"
#include "lockstep/run.h"
#include "ranks/supervisor.h"

namespace lockstep::cli {
namespace {

constexpr int kExitPassed = 0;
constexpr int kExitModelFailed = 1;
constexpr int kExitUsageOrIo = 2;

int train_zoo(const RunSettings& settings, Console& console) {
  try {
    const RunOutcome outcome = run_zoo(settings, console);
    console.print(verdict_line(outcome));
    if (!outcome.record.complete.value_or(false) && host::stop_signal() != 0)
      host::die_of(host::stop_signal());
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
  host::catch_stop_signals();
  if (settings.launch && settings.launch->rank.world_size > 1) {
    return ranks::supervise_rank(
        settings, [&](const std::string& line) { console.print(line); },
        [&](const std::string& line) { console.note(line); },
        [&] { return train_zoo(settings, console); });
  }
  return train_zoo(settings, console);
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  try {
    return lockstep::cli::pretrain_main(argc, argv);
  } catch (const std::exception& error) {
    lockstep::cli::Console().note(error.what());
    return lockstep::cli::kExitUsageOrIo;
  }
}
