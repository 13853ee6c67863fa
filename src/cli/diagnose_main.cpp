#include <fmt/format.h>

#include <exception>

#include "cli/common/supervised.h"
#include "cli/diagnose_console.h"
#include "cli/diagnose_flags.h"
#include "run/preparation.h"

namespace lockstep::cli {
namespace {

constinit std::optional<Stopwatch> since_start;

#ifdef __linux__
// LibTorch takes about a second to set itself up before `main`. This runs even earlier. The age of
// the process would not do, since a script may have worked for long before it became this program.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kStartClock)() = [] {
  since_start.emplace();
};
#endif

int diagnose_main(int argc, char** argv) {
  std::optional<DiagnoseRequest> request = parse_diagnose_flags(argc, argv);
  if (!request) return kExitPassed;
  run::DiagnosisSettings& settings = request->settings;
  if (request->list) {
    for (const probes::Probe& probe : settings.probes) {
      Output("diagnose").print(fmt::format("{:<14}  {}", probe.name, probe.oracle));
    }
    return kExitPassed;
  }
  if (since_start) settings.clock = *since_start;
  settings.run.launch = detect_launch();
  settings.run = run::settle(settings.run);
  DiagnoseConsole console(settings);
  const auto diagnose = [&] {
    run::Outcome outcome = run::diagnose(settings, console);
    console.print_summary(outcome.record);
    return outcome;
  };
  // A probe may overrun into half of the spare time. The rest is for ending one that hangs.
  const double limit = settings.seconds - run::spare_seconds(settings) / 2;
  return run_supervised(
      settings.run, console,
      {.run = diagnose,
       .verdict_line = [&](const run::Outcome& outcome) { return console.verdict_line(outcome); },
       .activity = "the diagnosis",
       .timeout_seconds = limit - settings.clock.seconds()});
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  try {
    return lockstep::cli::diagnose_main(argc, argv);
  } catch (const std::exception& error) {
    lockstep::cli::Output("diagnose").note(error.what());
    return lockstep::cli::kExitUsageOrIo;
  }
}
