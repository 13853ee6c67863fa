#include "compare/strict.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "compare/judge.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

bool has_fused_path(const RunRecord& run) {
  const bool nvidia = run.device.starts_with("cuda") && run.torch_cuda;  // ROCm is "cuda" too
  return run.format_version > 0 && (run.device == "cpu" || nvidia);
}

/// What a run lacks of one model; empty if nothing. `numerics` is the version of the first run that
/// trained the model fused, if any did.
std::string gap_in(const LoadedRun& run, const LoadedModel* model, std::optional<int> numerics) {
  if (model == nullptr) {
    return fmt::format("it lacks {} that another run has",
                       run.record.diagnosis ? "probes" : "models");
  }
  if (model->fault || model->record.probe) {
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

}  // namespace

void add_unexplained(Comparison& comparison, const std::string& text, bool strict) {
  if (strict) {
    comparison.findings.push_back({Verdict::kDiffer, "--strict: " + text, Cause::kMissing});
  } else {
    comparison.warnings.push_back(text);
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

}  // namespace lockstep::compare
