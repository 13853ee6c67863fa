#include "checks/live/one_pass.h"

#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>

#include "audit/session.h"
#include "checks/live/conditioning.h"
#include "checks/live/second_processor.h"
#include "checks/live/update_check.h"
#include "device/product_precision.h"
#include "engine/batches.h"
#include "engine/path_choice.h"

namespace lockstep::checks {
namespace {

constexpr int64_t kMostCheckedValues = int64_t{1} << 23;
constexpr int64_t kMostCheckedPositions = 1 << 16;
constexpr int64_t kMostCheckedTokens = 1024;  // each costs far more than a position of a mixer

void append(std::vector<LayerError>& errors, const std::vector<LayerError>& more) {
  errors.insert(errors.end(), more.begin(), more.end());
}

/// The loss is held to the pass's own output, which is held to float64.
LayerError loss_error(double loss, const Model& model, const PassResult& pass,
                      const PassBudget& budget) {
  const bool of_tokens = model.vocabulary > 0;
  const engine::Observed& output = *std::ranges::find(
      pass.forward, of_tokens ? "losses" : "model output", &engine::Observed::name);
  double want = 0;
  for (const double value : output.values) want += of_tokens ? value : value * value;
  want /= static_cast<double>(output.values.size());
  // A mean of losses is taken in fp32, whatever the products' type.
  const double tolerance = of_tokens ? kFp32Budget.tolerance : budget.tolerance;
  return {"forward", output.layer, "loss", relative_error({&loss, 1}, {&want, 1}) / tolerance};
}

class Checker {
 public:
  Checker(const Model& model, const Values& weights, const Grid& grid,
          const TrainingSettings& training, const Device& device)
      : model_(model),
        weights_(weights),
        device_(device),
        settings_{grid, engine::Objective::kCheck, kCheckedUpdates},
        slots_(engine::repeated_batch(grid, training.seed + 1, kCheckedUpdates)) {
    settings_.fused_precision = engine::fused_precision(model.vocabulary > 0, training.precision);
  }

  const engine::EngineSettings& settings() const { return settings_; }

  PathCheck check(engine::Engine& engine, Precision precision) {
    PathCheck check;
    check.path = engine.fused() ? "fused" : "reference";
    check.budget = settings_.fused_precision == Precision::kBf16 ? "bf16" : "fp32";
    PassResult first;
    const auto first_pass = [&] { first = pass_at(engine, weights_); };
    if (engine.fused()) {
      first_pass();
    } else {
      check.budget = product_precision(device_, precision, first_pass);
    }
    const PassBudget budget = budget_for(check.budget, settings_.grid.rows());
    const PassResult second = run_pass(engine);
    std::vector<LayerError> of_update;
    if (engine.fused()) {
      of_update = update_errors(engine, model_, weights_, second.gradients);
    } else {
      engine.run(engine::Part::kUpdate);  // which logs the loss
    }
    const LayerError of_loss = loss_error(engine.losses(1)[0], model_, second, budget);

    std::vector<LayerError> errors = judge(engine, first, budget, check);
    const std::optional<LayerError> difference = first_difference(model_, first, second);
    check.repeatable = !difference;
    if (difference && engine.fused()) errors.push_back(*difference);
    if (difference) append(errors, judge(engine, second, budget, check));
    append(errors, of_update);
    errors.push_back(of_loss);
    conclude(errors, check);
    check.operators_cleared =
        !check.passed && !engine.fused() && check.repeatable && passes_the_audit(engine, first);
    return check;
  }

 private:
  /// Some of LibTorch's kernels add up in bf16, which their own budgets allow and a pass's may not.
  bool passes_the_audit(engine::Engine& engine, const PassResult& failed) const {
    audit::Session audit(/*whole=*/true);
    return !first_difference(model_, failed, pass_at(engine, weights_)) && audit.record().passed;
  }

  PassResult pass_at(engine::Engine& engine, const Values& weights) const {
    engine.restart(weights);
    engine.feed(0, slots_);
    return run_pass(engine);
  }

  std::vector<LayerError> judge(engine::Engine& engine, const PassResult& got,
                                const PassBudget& budget, PathCheck& check) {
    // One float64 pass serves all, unless ReLUs near zero took other sides than in the last.
    if (truth_.forward.empty() || !same_gates(truth_, got)) {
      truth_ = pass_at(
          *engine::make_float64_engine(model_, settings_, got.forward, budget.tolerance), weights_);
    }
    std::vector<LayerError> fixed = pass_errors(model_, got, truth_, budget);
    if (all_within_budget(fixed)) return fixed;

    std::vector<LayerError> errors = explain(fixed, engine, got, budget);
    for (size_t i = 0; i < errors.size(); ++i) {
      const double worst = check.conditioning ? check.conditioning->error_over_budget : 1;
      if (errors[i].error_over_budget <= 1 && fixed[i].error_over_budget > worst) {
        check.conditioning = fixed[i];
      }
    }
    return errors;
  }

  /// Allows for the model's conditioning, but only if stronger evidence clears the device: a second
  /// processor's bits on the fused path, and the audit of every operator on the reference path.
  std::vector<LayerError> explain(const std::vector<LayerError>& fixed, engine::Engine& engine,
                                  const PassResult& got, const PassBudget& budget) const {
    const auto allow = [&](const PassResult& base) {
      const PassAt pass = [&](const Values& weights) { return pass_at(engine, weights); };
      return allow_for_conditioning(fixed, model_, weights_, base, pass, truth_, budget);
    };
    if (engine.fused()) {
      const SecondProcessor second = second_processor(device_);
      const PassResult theirs =
          pass_at(*engine::make_fused_engine(model_, settings_, *second.runner), weights_);
      return first_difference(model_, got, theirs) ? fixed : allow(got);
    }
    // From a new pass: a fault that struck `got` alone would otherwise count as movement.
    audit::Session audit(/*whole=*/false);
    const std::vector<LayerError> errors = allow(pass_at(engine, weights_));
    return audit.record().passed ? errors : fixed;
  }

  static bool same_gates(const PassResult& a, const PassResult& b) {
    const auto same_side = [](double x, double y) { return (x != 0) == (y != 0); };
    const auto same = [&](const engine::Observed& x, const engine::Observed& y) {
      return !x.is_gates() || std::ranges::equal(x.values, y.values, same_side);
    };
    return std::ranges::equal(a.forward, b.forward, same);
  }

  const Model& model_;
  const Values& weights_;
  const Device& device_;
  engine::EngineSettings settings_;
  std::vector<float> slots_;
  PassResult truth_;
};

std::unique_ptr<engine::Engine> fused_engine_if_any(const Model& model,
                                                    const engine::EngineSettings& settings,
                                                    const Device& device) {
  if (!engine::lack_of_kernels(settings.fused_precision, device).empty()) return nullptr;
  try {
    return engine::make_fused_engine(model, settings, *device.runner());
  } catch (const NoFusedKernel&) {
    return nullptr;
  }
}

}  // namespace

Grid shrunk(const Grid& grid, int64_t positions) {
  const int slabs = std::max(static_cast<int>(positions) / grid.lattice.cells(), 1);
  const int t_len = std::min(grid.t_len, slabs);
  return {std::min(grid.batch, slabs / t_len), t_len, grid.lattice, grid.vocabulary};
}

Grid checked_grid(const ModelDefinition& definition, const TrainingSettings& settings) {
  return shrunk({settings.batch, settings.t_len, definition.lattice,
                 definition.llama ? definition.llama->vocabulary : 0},
                std::min(definition.llama ? kMostCheckedTokens : kMostCheckedPositions,
                         kMostCheckedValues / definition.width / definition.depth));
}

std::vector<PathCheck> check_paths(const Model& model, const Values& weights,
                                   const std::string& weights_name, const Grid& grid,
                                   const TrainingSettings& settings, const Device& device) {
  Checker checker(model, weights, grid, settings, device);
  std::vector<PathCheck> checks;
  if (const auto fused = fused_engine_if_any(model, checker.settings(), device)) {
    checks.push_back(checker.check(*fused, checker.settings().fused_precision));
  }
  // At width 1 the norm leaves a mixer one constant input. The error of cuDNN's approximate tanh
  // then never averages out, so only the audit, which allows for it, judges cuDNN.
  const bool without_cudnn = model.width == 1 && at::globalContext().userEnabledCuDNN();
  if (without_cudnn) at::globalContext().setUserEnabledCuDNN(false);
  const auto restore = c10::make_scope_exit([&] {
    if (without_cudnn) at::globalContext().setUserEnabledCuDNN(true);
  });
  const auto reference =
      engine::make_reference_engine(model, checker.settings(), device, settings.precision);
  checks.push_back(checker.check(*reference, settings.precision));
  for (PathCheck& check : checks) check.weights = weights_name;
  return checks;
}

}  // namespace lockstep::checks
