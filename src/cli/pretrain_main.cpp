#include <exception>

#include "cli/common/supervised.h"
#include "cli/pretrain_console.h"
#include "cli/pretrain_flags.h"
#include "cli/pretrain_text.h"
#include "run/preparation.h"
#include "run/zoo_run.h"

namespace lockstep::cli {
namespace {

int pretrain_main(int argc, char** argv) {
  std::optional<PretrainRequest> request = parse_pretrain_flags(argc, argv);
  if (!request) return kExitPassed;
  if (request->list) {
    for (const std::string& line : zoo_lines(request->settings.models)) Console().print(line);
    return kExitPassed;
  }
  request->settings.launch = detect_launch();
  const RunSettings settings = run::settle(request->settings);
  Console console(settings.launch);
  return run_supervised(settings, console,
                        {.run = [&] { return run::train_zoo(settings, console); },
                         .verdict_line = verdict_line,
                         .activity = "training",
                         .timeout_seconds = request->timeout_seconds});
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
