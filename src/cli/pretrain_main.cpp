#include <exception>

#include "cli/pretrain_console.h"
#include "cli/pretrain_flags.h"
#include "cli/pretrain_text.h"
#include "lockstep/run.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "ranks/supervisor.h"
#include "results/run_directory.h"
#include "run/provenance.h"

namespace lockstep::cli {
namespace {

constexpr int kExitPassed = 0;
constexpr int kExitModelFailed = 1;
constexpr int kExitUsageOrIo = 2;

int train_zoo(const RunSettings& settings, Console& console) {
  try {
    const RunOutcome outcome = run_zoo(settings, console);
    console.print(verdict_line(outcome));
    return outcome.passed() ? kExitPassed : kExitModelFailed;
  } catch (const std::exception& error) {
    console.note(error.what());
    return kExitUsageOrIo;
  }
}

void report_stop(const RunSettings& settings, Console& console, const StopRecord& stop,
                 bool started) {
  const std::filesystem::path directory = ranks::result_directory(settings);
  try {
    const RunRecord run =
        started ? results::mark_stopped(directory, stop) : run::record_failed_start(settings, stop);
    for (const std::string& warning : run.warnings)
      Console(settings.launch).note("warning: " + warning);
    console.print_last(verdict_line({directory, run}));
  } catch (const std::exception& error) {
    console.print_last("FAIL: training " + stop.message);
    console.note(error.what());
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
  std::optional<Launch>& launch = settings.launch = detect_launch();
  if (launch) launch->record = ranks::join_launch(settings.out, *launch, settings.resume);
  Console console(launch);
  const ranks::Supervision supervision{
      .out = settings.out,
      .rank = launch ? std::optional(launch->rank) : std::nullopt,
      .timeout_seconds = request->timeout_seconds,
      .on_stop = [&](const StopRecord& stop,
                     bool started) { report_stop(settings, console, stop, started); },
      .note = [&](const std::string& remark) { console.note(remark); }};
  return ranks::supervise(supervision, [&](ranks::Progress& progress) {
    console.tell(progress);
    return train_zoo(settings, console);
  });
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
