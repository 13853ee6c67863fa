#include "run/burn_in.h"

#include <fmt/format.h>

#include <algorithm>

#include "checks/bits.h"

namespace lockstep::run {
namespace {

// LibTorch's operators are about ten times slower than the fused path at the default sizes, so
// this many of their steps take about as long as the default 300 of ours.
constexpr int kLibTorchSteps = 30;

std::optional<checks::BitDifference> difference_of(const Item& first, const Item& again) {
  const std::vector<double>& losses = again.trained().losses;
  if (again.error() == first.error())
    return checks::first_difference(again.trained(), first.trained());
  const int64_t step = std::min(std::ssize(losses), std::ssize(first.trained().losses));
  return checks::first_loss_difference(losses, first.trained().losses)
      .value_or(checks::BitDifference{step, fmt::format("at step {}, where it ended", step)});
}

}  // namespace

std::optional<BurnInRecord> requested_burn_in(const RunSettings& settings) {
  if (settings.repeat == 1 && settings.duration_seconds == 0) return std::nullopt;
  return BurnInRecord{.repeat = settings.repeat,
                      .duration_seconds = settings.duration_seconds,
                      .libtorch_steps = std::min(settings.training.steps, kLibTorchSteps)};
}

bool needs_another_pass(const BurnInRecord& so_far) {
  return so_far.passes < std::max<int64_t>(2, so_far.repeat) ||
         so_far.seconds < so_far.duration_seconds;
}

std::vector<Repetition> repetitions_of(const std::vector<ModelDefinition>& models,
                                       const TrainingSettings& training,
                                       const std::vector<Item>& first_pass, bool resumed) {
  TrainingSettings again = training;
  again.verify = again.measure = again.profile = false;
  TrainingSettings on_libtorch = again;
  on_libtorch.kernels = Kernels::kReference;
  on_libtorch.shards = 1;  // it tests operators, and each rank does so by itself
  on_libtorch.group = nullptr;
  on_libtorch.steps = std::min(again.steps, kLibTorchSteps);
  std::vector<Repetition> repetitions;
  for (const ModelDefinition& model : models) {
    const Item& first = *std::ranges::find(first_pass, model.name, &Item::name);
    const bool fused = first.trained().path == "fused";
    repetitions.push_back({&model, again, fused || !resumed ? std::optional(first) : std::nullopt});
    if (fused) repetitions.push_back({&model, on_libtorch, std::nullopt});
  }
  return repetitions;
}

std::string pass_difference(const Item& first, const Item& again, int64_t pass) {
  const std::optional<checks::BitDifference> difference = difference_of(first, again);
  if (!difference) return {};
  std::string error = fmt::format("burn-in pass {} differs from pass 1 {}", pass, difference->text);
  if (first.trained().path != "fused")
    error += ", on LibTorch's operators in its deterministic mode";
  return again.failure ? error + " (" + again.error() + ")" : error;
}

}  // namespace lockstep::run
