#include "compare/loaded_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace lockstep::compare {
namespace {

bool within_budget(double error_over_budget) {
  return error_over_budget <= 1;  // false for NaN
}

/// The figures are read as well as the flag, so that a record that contradicts itself fails.
std::optional<std::string> check_failure(const PathCheck& check) {
  const auto over = std::find_if(check.layers.begin(), check.layers.end(), [](const auto& layer) {
    return !within_budget(layer.error_over_budget);
  });
  const std::string failed = fmt::format("failed its float64 check on the {} path, with {} weights",
                                         check.path, check.weights);
  if (check.first_failure || over != check.layers.end()) {
    const LayerError& first = check.first_failure ? *check.first_failure : *over;
    return fmt::format("{}: {}, {}, {}, at {:.3g} times the {} budget", failed, first.phase,
                       first.layer, first.tensor, first.error_over_budget, check.budget);
  }
  if (check.path == "fused" && !check.repeatable) {
    return failed + ": a repeated pass gave other bits";
  }
  if (!check.passed || !within_budget(check.worst_error_over_budget)) {
    return failed;
  }
  return std::nullopt;
}

std::optional<std::string> verification_failure(const ModelRecord& model) {
  if (!model.verification) {
    return std::nullopt;
  }
  for (const PathCheck& check : model.verification->checks) {
    if (auto failure = check_failure(check)) {
      return failure;
    }
  }
  // With an error, it is training that failed, before its weights could be checked.
  if (!model.verification->passed && model.error.empty()) {
    return "failed its float64 check";
  }
  return std::nullopt;
}

std::optional<std::string> training_failure(const ModelRecord& model, int64_t steps) {
  if (!model.error.empty()) {
    return "failed: " + model.error;
  }
  if (model.losses.empty()) {
    return "has no losses";
  }
  for (size_t step = 0; step < model.losses.size(); ++step) {
    if (!std::isfinite(model.losses[step])) {
      return fmt::format("failed: its loss is not finite ({}) at step {}",
                         std::isnan(model.losses[step]) ? "NaN" : "infinite", step);
    }
  }
  if (std::ssize(model.losses) != steps) {
    return fmt::format("has {} losses for {} steps", model.losses.size(), steps);
  }
  if (!model.defect.empty()) {
    return "failed: " + model.defect;
  }
  return std::nullopt;
}

}  // namespace

const LoadedModel* LoadedRun::find(const std::string& name) const {
  const auto found = std::find_if(models.begin(), models.end(), [&](const LoadedModel& model) {
    return model.record.name == name;
  });
  return found == models.end() ? nullptr : &*found;
}

LoadedRun examine_run(std::string path, RunRecord record) {
  LoadedRun run;
  run.path = std::move(path);
  for (ModelRecord& model : std::exchange(record.models, {})) {
    LoadedModel& loaded = run.models.emplace_back();
    std::optional<std::string> failure = verification_failure(model);
    loaded.failed_check = failure.has_value();
    loaded.checked = !failure && model.verification && model.verification->passed &&
                     !model.verification->checks.empty();
    failure = failure ? failure : training_failure(model, record.steps);
    if (failure) {
      loaded.fault = {Verdict::kDiffer, std::move(*failure)};
    }
    loaded.weights_hash = model.weights_sha256;
    loaded.record = std::move(model);
  }
  for (const std::string& name : record.requested) {
    if (run.find(name) == nullptr) {
      LoadedModel& missing = run.models.emplace_back();
      missing.record.name = name;
      missing.fault = {Verdict::kDiffer, "was requested but is missing"};
    }
  }
  // Only older manifests of the Python tool may leave `complete` out.
  if (!record.complete.value_or(record.format_version == 0)) {
    run.fault = {Verdict::kDiffer, "the run is unfinished: it was interrupted, or is still going"};
  }
  run.record = std::move(record);
  return run;
}

std::vector<std::string> model_names(const std::vector<LoadedRun>& runs) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const LoadedRun& run : runs) {
    for (const LoadedModel& model : run.models) {
      if (seen.insert(model.record.name).second) {
        names.push_back(model.record.name);
      }
    }
  }
  return names;
}

}  // namespace lockstep::compare
