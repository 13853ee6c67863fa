#include "cli/common/supervised.h"

#include <fmt/format.h>

#include <exception>

#include "ranks/identity.h"
#include "ranks/launch.h"
#include "ranks/supervisor.h"
#include "results/run_directory.h"
#include "run/meeting.h"
#include "run/provenance.h"

namespace lockstep::cli {
namespace {

int run_job(Output& output, const Job& job) {
  try {
    const RunOutcome outcome = job.run();
    output.print(job.verdict_line(outcome));
    if (outcome.record.stop && outcome.record.stop->cause == "request") return kExitUsageOrIo;
    return outcome.passed() ? kExitPassed : kExitFailed;
  } catch (const std::exception& error) {
    output.note(error.what());
    return kExitUsageOrIo;
  }
}

void report_stop(const RunSettings& settings, Output& output, const Job& job,
                 const StopRecord& stop, bool started) {
  const std::filesystem::path directory = ranks::result_directory(settings);
  try {
    const RunRecord run =
        started ? results::mark_stopped(directory, stop) : run::record_failed_start(settings, stop);
    for (const std::string& warning : run.warnings) {
      Output(output.program(), settings.launch).note("warning: " + warning);
    }
    output.print_last(job.verdict_line({directory, run}));
  } catch (const std::exception& error) {
    output.print_last(fmt::format("FAIL: {} {}", job.activity, stop.message));
    output.note(error.what());
  }
}

}  // namespace

void join_any_launch(RunSettings& settings) {
  std::optional<Launch>& launch = settings.launch = detect_launch();
  if (launch && settings.training.shards == kShardForEachRank) {
    settings.training.shards = static_cast<int>(launch->rank.world_size);
  }
  run::check_data_parallel(settings);
  if (launch) launch->record = ranks::join_launch(settings.out, *launch, settings.resume);
}

int run_supervised(const RunSettings& settings, Output& output, const Job& job) {
  const ranks::Supervision supervision{
      .out = settings.out,
      .rank = settings.launch ? std::optional(settings.launch->rank) : std::nullopt,
      .timeout_seconds = job.timeout_seconds,
      .on_stop = [&](const StopRecord& stop,
                     bool started) { report_stop(settings, output, job, stop, started); },
      .note = [&](const std::string& remark) { output.note(remark); },
      .rank_timeout_seconds =
          settings.data_parallel ? std::optional(settings.rank_timeout_seconds) : std::nullopt};
  return ranks::supervise(supervision, [&](ranks::Progress& progress) {
    output.tell(progress);
    return run_job(output, job);
  });
}

}  // namespace lockstep::cli
