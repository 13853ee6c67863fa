#include "compare/machine_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "compare/places.h"

namespace lockstep::compare {

void recall_earlier_failures(Comparison& comparison) {
  for (const LoadedRun& run : comparison.runs) {
    for (const EarlierFailure& failure : run.record.earlier_failures) {
      const Cause stopped = failure.cause == "hung" ? Cause::kHung : Cause::kUnfinished;
      comparison.findings.push_back(
          {.verdict = Verdict::kDiffer,
           .reason = fmt::format("{} failed at {}, before another machine wrote over it in {}: {}",
                                 failure.model.empty() ? "its run" : failure.model, failure.started,
                                 run.path, failure.error),
           .cause = failure.cause == "wrong result" ? Cause::kWrongResult : stopped,
           .host = failure.host,
           .gpu_uuid = failure.gpu_uuid});
    }
  }
}

void find_lost_gpus(Comparison& comparison, bool strict) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  const bool any_gpu = std::ranges::any_of(runs, &LoadedRun::on_gpu);
  const bool first_is_standard = comparison.has_baseline || comparison.mode == Mode::kPair;
  Group unasked;
  for (size_t run = 0; run < runs.size(); ++run) {
    const RunRecord& record = runs[run].record;
    const bool reported = std::ranges::any_of(comparison.findings, [&](const Finding& finding) {
      return finding.run == run && finding.cause == Cause::kWrongDevice;
    });
    if (record.device != "cpu" || record.device_requested == "cpu" || reported) {
      continue;
    }
    if (!record.machine.unusable_gpu.empty() && (any_gpu || strict)) {
      comparison.findings.push_back({Verdict::kDiffer,
                                     "it fell back to the CPU: " + record.machine.unusable_gpu,
                                     Cause::kWrongDevice, run});
    } else if (any_gpu && !record.run_id.empty() && (run > 0 || !first_is_standard)) {
      unasked.push_back(run);  // runs without a `run_id` did not record what was asked for
    }
  }
  const std::string reason =
      "it found no GPU, while another run had one; pass --device cpu to pretrain if that is meant";
  if (strict) {
    for (const size_t run : unasked) {
      comparison.findings.push_back({Verdict::kDiffer, reason, Cause::kWrongDevice, run});
    }
  } else if (!unasked.empty()) {
    comparison.warnings.push_back(places_of(runs, unasked) + ": " + reason);
  }
}

}  // namespace lockstep::compare
