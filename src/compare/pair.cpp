#include "compare/pair.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/checkpoint.h"
#include "compare/copies.h"
#include "compare/judge.h"
#include "compare/loss_curve.h"
#include "compare/probes.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

constexpr double kLossesApart = 1e-6;

/// The verdict where either side has a fault of its own. A side may be null.
std::optional<Judgement> judge_faults(const LoadedModel* left, const LoadedModel* right) {
  std::vector<std::string> reasons;
  std::optional<Judgement> worst;
  for (const auto& [side, model] : {std::pair{"A", left}, {"B", right}}) {
    if (model != nullptr && model->fault) {
      reasons.push_back(fmt::format("in run {} it {}", side, model->fault->reason));
      if (!worst || is_less_grave(finding_of(*worst), *model->fault)) {
        worst = judge_alone(*model);
      }
      worst->reason = join(reasons, "; ");
    }
  }
  return worst;
}

void measure_weights(const LoadedModel& left, const LoadedModel& right, ModelOutcome& outcome) {
  if (!left.weights_hash.empty() && left.weights_hash == right.weights_hash) {
    outcome.weights = {0, 0};
  } else if (!left.weights_file.empty() && !right.weights_file.empty()) {
    outcome.weights = weight_distance(checkpoint::read_weights(left.weights_file),
                                      checkpoint::read_weights(right.weights_file));
    if (!outcome.weights && outcome.judgement.verdict < Verdict::kNotComparable) {
      outcome.judgement = {Verdict::kNotComparable, Evidence::kNone,
                           "the two weights files hold tensors of different names or shapes"};
    }
  }
}

void compare_healthy(const Subject& left, const Subject& right, double noise,
                     ModelOutcome& outcome) {
  outcome.judgement = judge_model(left, right);
  if (!different_work(left, right)) {
    measure_weights(left.model, right.model, outcome);
    outcome.speed = compare_speed(left.model.record, right.model.record, noise);
  }
}

/// A model is one of a pair's if both runs have it, or if it failed in the one that has.
void compare_models(Comparison& comparison, const CompareOptions& options) {
  const LoadedRun& left = comparison.runs[0];
  const LoadedRun& right = comparison.runs[1];
  const bool copies = identity_of(left) == identity_of(right);
  std::vector<std::string> only_left;
  std::vector<std::string> only_right;
  for (const std::string& name : model_names(comparison.runs)) {
    const LoadedModel* a = left.find(name);
    const LoadedModel* b = right.find(name);
    const bool shared = a != nullptr && b != nullptr;
    const std::optional<Judgement> failed = judge_faults(a, b);
    if (!shared && !failed) {
      comparison.not_shared.push_back(name);
      (a != nullptr ? only_left : only_right).push_back(name);
      continue;
    }
    ModelOutcome& outcome = comparison.models.emplace_back();
    outcome.name = name;
    outcome.shown_runs = {0, 1};
    if (shared) {
      outcome.first_step_apart =
          first_step_beyond(a->record.losses, b->record.losses, kLossesApart);
    }
    if (failed) {
      outcome.judgement = *failed;
    } else if (shared) {
      compare_healthy({left.record, *a}, {right.record, *b},
                      process_noise(left.record, right.record, options.noise), outcome);
      if (copies && outcome.judgement.verdict == Verdict::kIdentical) {
        outcome.judgement = judge_alone(*a);
      }
    }
  }
  for (const auto& [side, names] : {std::pair{"A", &only_left}, {"B", &only_right}}) {
    if (!names->empty()) {
      comparison.notes.push_back(fmt::format(
          "only the models that both runs share are compared. These are only in run {}, and "
          "missing from the other: {}",
          side, join(*names)));
    }
  }
  if (comparison.models.empty()) {
    comparison.findings.push_back({Verdict::kNotComparable, "the runs have no model in common"});
  }
}

void note_different_paths(Comparison& comparison) {
  const auto path_in = [&](size_t side, const std::string& name) {
    const std::string& path = comparison.runs[side].find(name)->record.path;
    return path.empty() ? "PyTorch" : path;
  };
  size_t count = 0;
  std::string example;
  for (const ModelOutcome& model : comparison.models) {
    if (model.speed && path_in(0, model.name) != path_in(1, model.name)) {
      ++count;
      example = path_in(0, model.name) + " in run A, " + path_in(1, model.name) + " in run B";
    }
  }
  if (count > 0) {
    comparison.notes.push_back(fmt::format(
        "the two runs took different paths for {} ({}), so the speeds compare code as well as "
        "machines",
        count_of(count, "model"), example));
  }
}

void compare_speeds(Comparison& comparison, std::optional<double> max_slowdown) {
  std::vector<SpeedRatio> ratios;
  std::vector<std::string> untimed;
  const bool has_rates = std::ranges::any_of(
      comparison.models, [](const ModelOutcome& model) { return model.speed.has_value(); });
  const auto is_expected = [&](const std::string& name) {
    return std::ranges::any_of(comparison.runs, [&](const LoadedRun& run) {
      const LoadedModel* model = run.find(name);
      return model == nullptr || should_be_timed(model->record);
    });
  };
  for (const ModelOutcome& model : comparison.models) {
    if (model.speed) {
      ratios.push_back(*model.speed);
    } else if (!has_rates || is_expected(model.name)) {
      untimed.push_back(model.name);
    }
  }
  if (max_slowdown && !untimed.empty()) {
    comparison.findings.push_back(
        {Verdict::kNotComparable, "--max-slowdown has no comparable timings of " + join(untimed)});
  }
  if (ratios.empty()) {
    return;
  }
  comparison.mean_speed = mean_speed(ratios);
  note_different_paths(comparison);
  if (!max_slowdown) {
    return;
  }
  comparison.gate = gate_for(ratios, *max_slowdown);
  if (const auto slowdown = any_slowdown(ratios, *max_slowdown)) {
    comparison.findings.push_back(
        {Verdict::kSlower, fmt::format("run B is slower than --max-slowdown {} allows: {}",
                                       *max_slowdown, *slowdown)});
  }
}

}  // namespace

void compare_pair(Comparison& comparison, const CompareOptions& options) {
  if (comparison.runs[0].readable() && comparison.runs[1].readable()) {
    compare_models(comparison, options);
    compare_speeds(comparison, options.max_slowdown);
  }
}

}  // namespace lockstep::compare
