#include "verify/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "device/device.h"
#include "device/operator_log.h"
#include "device/precision.h"
#include "engine/batches.h"
#include "engine/reference_engine.h"
#include "verify/update_check.h"

namespace lockstep::verify {
namespace {

constexpr int64_t kMostCheckedValues = int64_t{1} << 23;
constexpr int64_t kMostCheckedPositions = 1 << 16;

/// cuDNN's TF32 loosens the budget only of a model that really calls cuDNN.
const Budget& reference_budget(const TrainingSettings& settings, const Device& device,
                               const std::vector<OperatorLog::Call>& calls) {
  if (settings.precision == Precision::kBf16) return kBf16Budget;
  if (settings.precision == Precision::kFp16) return kFp16Budget;
  if (device.settings().tf32 == Tf32::kOff) return kFp32Budget;  // whatever LibTorch then reports
  const PrecisionRecord flags = precision_in_force(device.id(), device.settings());
  const bool cudnn = std::any_of(calls.begin(), calls.end(), [](const OperatorLog::Call& call) {
    return call.name == "aten::_cudnn_rnn" || call.name.starts_with("aten::cudnn_conv");
  });
  const bool allowed = flags.matmul_tf32 == true || (flags.cudnn_tf32 == true && cudnn);
  return allowed && device.has_tf32() ? kTf32Budget : kFp32Budget;
}

class Checker {
 public:
  Checker(const Model& model, const Values& weights, const Grid& grid, uint32_t seed)
      : model_(model),
        weights_(weights),
        settings_{grid, engine::Objective::kCheck, kCheckedUpdates},
        slots_(engine::repeated_batch(grid, seed + 1, kCheckedUpdates)) {}

  const engine::EngineSettings& settings() const { return settings_; }

  PassResult first_pass(engine::Engine& engine) const {
    engine.restart(weights_);
    engine.feed(0, slots_);
    return run_pass(engine);
  }

  PathCheck finish(engine::Engine& engine, const PassResult& first, const Budget& budget) {
    PathCheck check;
    check.path = engine.fused() ? "fused" : "reference";
    check.budget = budget.name;
    Findings findings;
    compare(first, budget, findings);

    const PassResult second = run_pass(engine);
    const std::optional<LayerError> difference = first_difference(model_, first, second);
    check.repeatable = !difference;
    if (difference && engine.fused()) findings.add(*difference);
    if (difference) compare(second, budget, findings);

    check_updates(engine, model_, weights_, second.gradients, findings);
    const double loss = engine.losses(1)[0];
    findings.add({"forward", kHeadLayer, "loss",
                  relative_error({&loss, 1}, {&true_loss_, 1}) / budget.tolerance});
    findings.conclude(check);
    return check;
  }

 private:
  /// One float64 pass serves all, unless ReLUs near zero took other sides than in the last.
  void compare(const PassResult& got, const Budget& budget, Findings& findings) {
    if (truth_.forward.empty() || !same_gates(truth_, got)) {
      const auto engine =
          engine::make_float64_engine(model_, settings_, got.forward, budget.tolerance);
      truth_ = first_pass(*engine);
      engine->run(engine::Part::kUpdate);
      true_loss_ = engine->losses(1)[0];
      longest_line_ = engine::longest_line(*engine);
    }
    compare_passes(model_, got, truth_, widened(budget, settings_.grid.rows(), longest_line_),
                   findings);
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
  engine::EngineSettings settings_;
  std::vector<float> slots_;
  PassResult truth_;
  int longest_line_ = 0;
  double true_loss_ = kNotMeasured;
};

std::unique_ptr<engine::Engine> fused_engine_if_any(const Model& model,
                                                    const engine::EngineSettings& settings,
                                                    const Device& device) {
  try {
    return device.runner() == nullptr
               ? nullptr
               : engine::make_fused_engine(model, settings, *device.runner());
  } catch (const NoFusedKernel&) {
    return nullptr;
  }
}

}  // namespace

Grid checked_grid(const ModelDefinition& definition, const TrainingSettings& settings) {
  const int64_t positions =
      std::min(kMostCheckedPositions, kMostCheckedValues / definition.width / definition.depth);
  const int slabs = std::max(static_cast<int>(positions) / definition.lattice.cells(), 1);
  const int t_len = std::min(settings.t_len, slabs);
  return {std::min(settings.batch, slabs / t_len), t_len, definition.lattice};
}

std::vector<PathCheck> check_paths(const Model& model, const Values& weights,
                                   const std::string& weights_name, const Grid& grid,
                                   const TrainingSettings& settings, const Device& device) {
  Checker checker(model, weights, grid, settings.seed);
  std::vector<PathCheck> checks;
  if (const auto fused = fused_engine_if_any(model, checker.settings(), device)) {
    checks.push_back(checker.finish(*fused, checker.first_pass(*fused), kFp32Budget));
  }

  const auto reference =
      engine::make_reference_engine(model, checker.settings(), device, settings.precision);
  std::optional<OperatorLog> log;
  if (device.has_tf32()) log.emplace();
  const PassResult first = checker.first_pass(*reference);
  const Budget& budget =
      reference_budget(settings, device, log ? log->calls() : std::vector<OperatorLog::Call>{});
  log.reset();
  checks.push_back(checker.finish(*reference, first, budget));

  for (PathCheck& check : checks) check.weights = weights_name;
  return checks;
}

std::string failure_message(const std::vector<PathCheck>& checks) {
  for (const PathCheck& check : checks) {
    if (check.passed) continue;
    const LayerError failure = check.first_failure.value_or(LayerError{});
    std::string finding =
        fmt::format("is off by {:.3g} times the {} budget", failure.error_over_budget,
                    failure.phase == "update" ? kFp32Budget.name : check.budget);
    if (std::isnan(failure.error_over_budget)) finding = "is not finite";
    if (failure.phase == "repeat") finding = "changed between two passes over the same input";
    return fmt::format("the {} path failed its check on the {} weights: {} phase, {}, {} {}",
                       check.path, check.weights, failure.phase, failure.layer, failure.tensor,
                       finding);
  }
  return {};
}

}  // namespace lockstep::verify
