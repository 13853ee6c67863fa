#include "compare/loaded_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <set>
#include <utility>

#include "compare/probes.h"
#include "io/bytes.h"
#include "results/failures.h"
#include "results/known_answers.h"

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

/// `pretrain` sets `error` with each of these, but a record that contradicts itself fails too.
std::optional<std::string> evidence_failure(const ModelRecord& model) {
  if (model.witness && !model.witness->passed) {
    return "failed: its bits are not those of the " + model.witness->kind;
  }
  const auto is_over = [](const OperatorRecord& audited) {
    return audited.judged > 0 && !within_budget(audited.worst_share);
  };
  if (model.audit &&
      (!model.audit->passed || std::ranges::any_of(model.audit->operators, is_over))) {
    return "failed the audit of its operators";
  }
  return std::nullopt;
}

std::optional<std::string> training_failure(const ModelRecord& model, int64_t steps) {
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
  return evidence_failure(model);
}

LoadedModel examine_probe(ModelRecord probe) {
  LoadedModel loaded;
  loaded.fault = probe_fault(probe);
  if (const auto failure = evidence_failure(probe); failure && !loaded.fault) {
    loaded.fault = {Verdict::kDiffer, *failure};
  }
  loaded.record = std::move(probe);
  return loaded;
}

LoadedModel examine_model(const RunRecord& run, ModelRecord model) {
  if (run.diagnosis) {
    return examine_probe(std::move(model));
  }
  model.probe.reset();  // outside a diagnosis it is no evidence
  LoadedModel loaded;
  if (const auto failure = verification_failure(model)) {
    loaded.failed_check = true;
    loaded.fault = {Verdict::kDiffer, *failure};
  } else if (!model.error.empty()) {
    // A model that never finished has no figures, so their absence is no defect.
    const bool wrong =
        is_wrong_result(model) || (!model.defect.empty() && !model.weights_sha256.empty());
    loaded.fault = {Verdict::kDiffer, "failed: " + model.error,
                    wrong ? Cause::kWrongResult : Cause::kUnfinished};
    loaded.fault->excused = results::is_bystander(run, model);
  } else if (const auto flaw = training_failure(model, run.steps)) {
    loaded.fault = {Verdict::kDiffer, *flaw};
  }
  loaded.checked = !loaded.failed_check && model.verification && model.verification->passed &&
                   !model.verification->checks.empty();
  loaded.first_wrong_step = model.witness ? model.witness->first_differing_step : std::nullopt;
  if (const auto answer = results::hold_to_known_answer(run, model)) {
    loaded.known = answer->record.passed;
    loaded.first_wrong_step = answer->record.first_differing_step;
    if (!loaded.known && (!loaded.fault || loaded.fault->cause != Cause::kWrongResult)) {
      loaded.fault = {Verdict::kDiffer, answer->difference};
    }
  }
  loaded.weights_hash = model.weights_sha256;
  loaded.record = std::move(model);
  return loaded;
}

std::optional<Finding> why_unfinished(const RunRecord& run) {
  if (run.stop) {
    Cause cause = run.stop->cause == "timeout" ? Cause::kHung : Cause::kUnfinished;
    cause = run.stop->cause == "unusable_gpu" ? Cause::kWrongDevice : cause;
    return Finding{Verdict::kDiffer, "the run is unfinished: " + run.stop->message, cause};
  }
  // Only older manifests of the Python tool may leave `complete` out.
  if (!run.complete.value_or(run.format_version == 0)) {
    return Finding{Verdict::kDiffer, "the run is unfinished: it was interrupted, or is still going",
                   Cause::kUnfinished};
  }
  return std::nullopt;
}

std::optional<double> start_of(const RunRecord& run) {
  if (std::isfinite(run.started_unix)) {
    return run.started_unix;
  }
  std::tm time = {};
  if (::strptime(run.started.c_str(), "%Y-%m-%dT%H:%M:%S", &time) == nullptr) {
    return std::nullopt;
  }
  return static_cast<double>(::timegm(&time));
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
  run.fault = why_unfinished(record);
  run.started = start_of(record);
  if (record.diagnosis) {
    run.sensors = results::summarize_sensors(*record.diagnosis);
  }
  for (ModelRecord& model : std::exchange(record.models, {})) {
    LoadedModel& loaded = run.models.emplace_back(examine_model(record, std::move(model)));
    if (std::optional<AuditRecord>& audit = loaded.record.audit) {
      for (const OperatorRecord& audited : std::exchange(audit->operators, {})) {
        merge_audit(run.operators[audited.name], audited);
      }
    }
  }
  for (const std::string& name : record.requested) {
    if (run.find(name) == nullptr) {
      LoadedModel& missing = run.models.emplace_back();
      missing.record.name = name;
      missing.fault = {Verdict::kDiffer, "was requested but is missing", Cause::kMissing};
    }
  }
  run.record = std::move(record);
  return run;
}

void merge_audit(OperatorRecord& all, const OperatorRecord& more) {
  all.calls += more.calls;
  all.judged += more.judged;
  all.worst_share = std::fmax(all.worst_share, more.worst_share);
  all.not_judged = all.not_judged.empty() ? more.not_judged : all.not_judged;
}

std::string bits_of(const LoadedModel& model) {
  const ModelRecord& record = model.record;
  std::string bits = fmt::format("{} {} {} {} ", model.weights_hash, record.probe_mean,
                                 record.probe_absmax, record.probe_sum);
  for (const double loss : record.losses) {
    io::append_bytes(bits, loss);
  }
  return bits;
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
