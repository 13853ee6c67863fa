#include "engine/path_choice.h"

#include <fmt/format.h>

#include "device/device.h"
#include "engine/limits.h"
#include "models/llama.h"
#include "ranks/group.h"

namespace lockstep {
namespace engine {
namespace {

/// Empty if the fused path exists for this model, device and precision.
std::string fused_obstacle(bool of_llama, Precision asked, const Device& device) {
  if (asked == fused_precision(of_llama, asked)) return lack_of_kernels(asked, device);
  return of_llama ? "a Llama's fused path computes in bf16 only"
                  : "the fused path computes in fp32 and bf16 only";
}

}  // namespace

std::string lack_of_kernels(Precision fused, const Device& device) {
  if (device.runner() == nullptr) return device.no_runner_reason();
  if (fused == Precision::kFp32 || device.runner()->tiling().has_bf16) return {};
  return "the fused bf16 kernels need Ampere or later";
}

bool asks_for_fused(const ModelDefinition& definition, const TrainingSettings& settings) {
  return settings.kernels != Kernels::kReference &&
         settings.precision == fused_precision(definition.llama.has_value(), settings.precision);
}

EngineSettings engine_settings(const Model& model, const TrainingSettings& settings) {
  EngineSettings engine{model.grid(settings.batch, settings.t_len), Objective::kTask,
                        settings.steps};
  if (settings.shards > 1) engine.slices = settings.group != nullptr ? settings.group->size() : 1;
  engine.fused_precision = fused_precision(model.vocabulary > 0, settings.precision);
  return engine;
}

ChosenPath choose_path(const Model& model, const TrainingSettings& settings, const Device& device) {
  const EngineSettings engine = engine_settings(model, settings);
  std::string reason;
  if (settings.kernels != Kernels::kReference) {
    reason = fused_obstacle(model.vocabulary > 0, settings.precision, device);
    try {
      if (reason.empty()) return {make_fused_engine(model, engine, *device.runner()), {}};
    } catch (const NoFusedKernel& error) {
      reason = error.what();
    }
    if (settings.kernels == Kernels::kFused) throw NoFusedKernel(reason);
  }
  return {make_reference_engine(model, engine, device, settings.precision), reason};
}

}  // namespace engine

void check_settings(const ModelDefinition& definition, const TrainingSettings& settings,
                    const Device& device) {
  parameter_count(definition);
  if (settings.steps < 1 || settings.steps > engine::kMostSteps) {
    throw Error(fmt::format("--steps must be from 1 to {}", engine::kMostSteps));
  }
  if (settings.batch < 1 || settings.t_len < 1)
    throw Error("--batch and --t-len must be at least 1");
  if (int64_t{settings.batch} * settings.t_len >
      engine::kMostPositions / definition.lattice.cells()) {
    throw Error(fmt::format(
        "--batch {} × --t-len {} × the {} cells of {} is past the limit of {} positions",
        settings.batch, settings.t_len, definition.lattice.cells(), definition.name,
        engine::kMostPositions));
  }
  if (definition.llama && settings.t_len > kLongestLlamaLine) {
    throw Error(
        fmt::format("--t-len must be at most {} for {}", kLongestLlamaLine, definition.name));
  }
  if (settings.shards < 1 || settings.shards > engine::kMostShards) {
    throw Error(fmt::format("--shards must be from 1 to {}", engine::kMostShards));
  }
  if (settings.check_every < 0) throw Error("--check-every must not be negative");
  if (settings.seed > engine::kLargestSeed)
    throw Error(fmt::format("--seed must be at most {}", engine::kLargestSeed));
  const std::string obstacle =
      engine::fused_obstacle(definition.llama.has_value(), settings.precision, device);
  if (settings.kernels == Kernels::kFused && !obstacle.empty()) {
    throw Error("--kernels fused cannot be honoured: " + obstacle);
  }
}

}  // namespace lockstep
