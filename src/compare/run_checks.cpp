#include "compare/run_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include "compare/judge.h"
#include "compare/places.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

constexpr double kMemoryRise = 1.10;  // a process's peak moves by a few percent on its own

bool has_fused_path(const RunRecord& run) {
  const bool nvidia = run.device.starts_with("cuda") && run.torch_cuda;  // ROCm is "cuda" too
  return run.format_version > 0 && (run.device == "cpu" || nvidia);
}

/// What a run lacks of one model; empty if nothing. `numerics` is the version of the first run that
/// trained the model fused, if any did.
std::string gap_in(const LoadedRun& run, const LoadedModel* model, std::optional<int> numerics) {
  if (model == nullptr) {
    return "it lacks models that another run has";
  }
  if (model->fault) {
    return {};
  }
  if (!model->checked) {
    return "no float64 check was made";
  }
  if (numerics && has_fused_path(run.record) &&
      !(promises_bits({run.record, *model}) && run.record.numerics_version == numerics)) {
    return "its bits cannot be held to another run's fused ones, as its path or numerics_version "
           "differs";
  }
  std::error_code unreadable;  // naming the manifest itself says that the weights were left behind
  if (model->weights_file.empty() && std::filesystem::is_directory(run.path, unreadable)) {
    return "weights.pt is missing";
  }
  return {};
}

std::optional<int> fused_numerics(const std::vector<LoadedRun>& runs, const std::string& name) {
  for (const LoadedRun& run : runs) {
    const LoadedModel* model = run.find(name);
    if (model != nullptr && promises_bits({run.record, *model})) {
      return run.record.numerics_version;
    }
  }
  return std::nullopt;
}

/// The device's where it has its own; 0 if not measured.
double peak_bytes(const LoadedModel* model) {
  if (model == nullptr || !model->record.speed) {
    return 0;
  }
  const Speed& speed = *model->record.speed;
  return static_cast<double>(speed.peak_device_bytes.value_or(speed.peak_host_bytes.value_or(0)));
}

}  // namespace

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
    if (record.device != "cpu" || record.device_requested == "cpu") {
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

void find_gaps(Comparison& comparison) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  std::map<std::pair<size_t, std::string>, std::vector<std::string>> models_by_run_and_gap;
  for (const std::string& name : model_names(runs)) {
    const std::optional<int> numerics = fused_numerics(runs, name);
    for (size_t run = 0; run < runs.size(); ++run) {
      const std::string gap = gap_in(runs[run], runs[run].find(name), numerics);
      if (!gap.empty() && runs[run].readable()) {
        models_by_run_and_gap[{run, gap}].push_back(name);
      }
    }
  }
  for (const auto& [key, models] : models_by_run_and_gap) {
    comparison.findings.push_back(
        {Verdict::kDiffer, fmt::format("--strict: {}: {}", key.second, join(models, ", ", 4)),
         Cause::kMissing, key.first});
  }
}

void compare_memory(Comparison& comparison) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  Group risen;
  double worst = 0;
  std::string worst_text;
  for (size_t run = 1; run < runs.size(); ++run) {
    double& ratio = comparison.run_outcomes[run].memory_ratio;
    for (const LoadedModel& model : runs[run].models) {
      const LoadedModel* first = runs[0].find(model.record.name);
      const double before = peak_bytes(first);
      const double after = peak_bytes(&model);
      if (before <= 0 || after <= 0 || runs[0].on_gpu() != runs[run].on_gpu() ||
          different_work({runs[0].record, *first}, {runs[run].record, model})) {
        continue;
      }
      ratio = std::fmax(ratio, after / before);
      if (ratio > worst) {
        worst = ratio;
        worst_text =
            fmt::format("up to {:.0f}%, from {:.1f} to {:.1f} MiB for {}", 100 * (ratio - 1),
                        before / (1 << 20), after / (1 << 20), model.record.name);
      }
    }
    if (ratio > kMemoryRise) {
      risen.push_back(run);
    }
  }
  if (!risen.empty()) {
    comparison.warnings.push_back(fmt::format("{}: peak memory rose over that of {} by {}",
                                              places_of(runs, risen), runs[0].path, worst_text));
  }
}

}  // namespace lockstep::compare
