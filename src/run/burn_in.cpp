#include "run/burn_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace lockstep::run {
namespace {

// LibTorch's operators are about ten times slower than the fused path at the default sizes, so
// this many of their steps take about as long as the default 300 of ours.
constexpr int kLibTorchSteps = 30;

/// A loss is a float32, and one that a resumed run has read back is exact only as such.
bool same_loss(double a, double b) {
  return std::bit_cast<uint32_t>(static_cast<float>(a)) ==
         std::bit_cast<uint32_t>(static_cast<float>(b));
}

std::string first_difference(const ModelRecord& first, const ModelRecord& again) {
  const auto [before, now] = std::mismatch(first.losses.begin(), first.losses.end(),
                                           again.losses.begin(), again.losses.end(), same_loss);
  const auto step = before - first.losses.begin();
  if (before != first.losses.end() && now != again.losses.end()) {
    return fmt::format("at step {}: the loss is {:.9g}, not {:.9g}", step, *now, *before);
  }
  if (before != first.losses.end() || now != again.losses.end() || again.error != first.error) {
    return fmt::format("at step {}, where it ended", step);
  }
  if (!first.error.empty()) return {};  // it failed in the same way, and has no weights
  if (again.weights_sha256.empty() || again.weights_sha256 != first.weights_sha256) {
    return fmt::format("after step {}, the last: the losses are equal but the weights are not",
                       step - 1);
  }
  if (first.probe_sum != again.probe_sum || first.probe_absmax != again.probe_absmax) {
    return fmt::format("after step {}, the last: the weights are equal but the probe is not",
                       step - 1);
  }
  return {};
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

std::vector<Trial> burn_in_trials(const RunSettings& settings,
                                  const std::vector<ModelRecord>& first_pass, bool resumed) {
  TrainingSettings again = settings.training;
  again.verify = again.measure = again.profile = false;
  TrainingSettings on_libtorch = again;
  on_libtorch.kernels = Kernels::kReference;
  on_libtorch.shards = 1;  // it tests operators, and each rank does so by itself
  on_libtorch.group = nullptr;
  on_libtorch.steps = std::min(again.steps, kLibTorchSteps);
  std::vector<Trial> trials;
  for (const ModelDefinition& model : settings.models) {
    const ModelRecord& first = *std::ranges::find(first_pass, model.name, &ModelRecord::name);
    const bool fused = first.path == "fused";
    trials.push_back({&model, again, fused || !resumed ? std::optional(first) : std::nullopt});
    if (fused) trials.push_back({&model, on_libtorch, std::nullopt});
  }
  return trials;
}

std::string pass_difference(const ModelRecord& first, const ModelRecord& again, int64_t pass) {
  const std::string difference = first_difference(first, again);
  if (difference.empty()) return {};
  std::string error = fmt::format("burn-in pass {} differs from pass 1 {}", pass, difference);
  if (first.path != "fused") error += ", on LibTorch's operators in its deterministic mode";
  if (!again.error.empty()) return error + " (" + again.error + ")";
  if (again.init_sha256 != first.init_sha256) return error + " (its starting weights differ too)";
  if (again.data_sha256 != first.data_sha256) return error + " (its batches differ too)";
  return error;
}

}  // namespace lockstep::run
